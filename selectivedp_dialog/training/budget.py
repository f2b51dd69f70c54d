"""One epsilon for the parts that learn from one corpus."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from selectivedp.accounting import Mechanism, calibrate_noise
from selectivedp.detect import Detector
from selectivedp.options import Options
from selectivedp_dialog.training.ledger import named

_SHARED = ("method", "first_phase", "max_steps", "seed", "secure_noise", "bf16", "progress")


class Budget:
    """Each part, in the order of `shares`, gets the noise that keeps the total within its bound.

    Gaussian epsilons add about as squares, so the bounds grow as the root of the shares so far.
    The last part's is `options.privacy.epsilon`.
    """

    def __init__(
        self, options: Options, delta: float, shares: Mapping[str, float], detector: Detector
    ) -> None:
        self.detector = detector
        self._options, self.delta, self._shares = options, delta, shares
        self.spent: list[Mechanism] = []

    @property
    def screens(self) -> bool:
        """Whether the parts' first phases see only screened text."""
        options = self._options
        usual = (
            options.privacy.first_phase in (None, "screened") and not options.privacy.missed_epsilon
        )
        return usual and options.privacy.method in ("jft", "redacted")

    def options(self, part: str) -> dict[str, Any]:
        """`JFTTrainer`'s for this part."""
        options, scale = self._options, self._scale(part)
        chosen = {name: options.keywords()[name] for name in _SHARED}
        chosen |= {"epsilon": scale * options.privacy.epsilon, "delta": self.delta}
        chosen |= {"spent": tuple(self.spent), "detector": self.detector}
        if options.privacy.missed_epsilon:
            chosen["missed_epsilon"] = scale * options.privacy.missed_epsilon
        return chosen

    def add(self, part: str, entries: Iterable[Mechanism]) -> None:
        self.spent += named(part, entries)

    def release(self, part: str) -> float:
        """Enter one noisy sum over all the units, and return its noise multiplier."""
        noise = 0.0
        if self._options.privacy.method != "none":
            others = [entry for entry in self.spent if entry.sees == "original"]
            target = self._scale(part) * self._options.privacy.epsilon
            noise = calibrate_noise(target, self.delta, 1.0, 1, others)
        self.add(part, [Mechanism("sum", "original", 1.0, noise, 1)])
        return noise

    def _scale(self, part: str) -> float:
        shares = list(self._shares.values())
        return math.sqrt(sum(shares[: list(self._shares).index(part) + 1]) / sum(shares))
