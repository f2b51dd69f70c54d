"""What views are made from, and the steps that they share: replacing, screening and filling.

The screen and the fill start from redacted text, so a detected secret cannot affect them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from selectivedp.detect.recurring import relaxed
from selectivedp.encoding import BaseEncoder, Encoder, Targets
from selectivedp.processes import Processes
from selectivedp.progress import Progress
from selectivedp.records import Computed, Unit, stored
from selectivedp.redact import Fakes, Masks, Replacer
from selectivedp.views.batches import Encoded
from selectivedp.views.public_model import PublicModel
from selectivedp.views.shared_work import Work, transformed


@dataclass(frozen=True)
class Reach:
    """Which of a view's `count` units a phase can get to. A short noise-free one needs few."""

    indices: Sequence[int]
    count: int
    noised: bool

    def of(self, units: Sequence[Unit]) -> Sequence[Unit]:
        """Just the units that are reached."""
        return Computed(len(self.indices), lambda place: units[self.indices[place]])

    def in_place(self, reached: Sequence[Unit]) -> Sequence[Unit]:
        """The units that are reached, at their own indices among empty ones."""
        if len(self.indices) == self.count:
            return reached
        places = {index: place for place, index in enumerate(self.indices)}
        return Computed(self.count, lambda i: reached[places[i]] if i in places else ())


@dataclass
class Material:
    """The detected `units`, the `subset` that the user screened, and the means to work on them.

    Use it before training changes `model`, which may be the one that screens. The screen leaves
    the `allowed` phrases alone.
    """

    units: Sequence[Unit]
    subset: Sequence[Unit]
    model: Any
    encoder: BaseEncoder
    replacement: str
    seed: int
    allowed: frozenset[str]
    processes: Processes
    progress: Progress

    def original(self, units: Sequence[Unit], targets: Targets | None = None) -> Encoded:
        """Batches of the units as they are, with loss on `targets` alone if there are any."""
        encoder = self.encoder
        if targets is not None:
            assert isinstance(encoder, Encoder)
            encoder = encoder.scoring(targets)
        return Encoded(units, encoder, None, self.seed)

    def replaced_anew(self, units: Sequence[Unit]) -> Encoded:
        """Batches of the units, with new fakes or masks for their spans at each step."""
        return Encoded(units, self.encoder, self._replacer, self.seed)

    def replaced(self, reached: Sequence[Unit], reach: Reach) -> Encoded:
        """Batches of the units that a phase reaches, which are already redacted."""
        if self.fills(reach):
            reached = self._filled(reached, reach.indices)
        return self.replaced_anew(reach.in_place(reached))

    def fills(self, reach: Reach) -> bool:
        """Whether the public model writes replacements.

        Rounding ties those, however slightly, to their batch, which a noised phase cannot allow.
        """
        return self.replacement in ("auto", "fills") and not reach.noised

    def redacted(self, units: Sequence[Unit]) -> Sequence[Unit]:
        """The units with their secrets replaced once and for all. The spans stay."""
        batches = self.replaced_anew(units)
        return Computed(len(units), lambda index: batches.replaced(index, step=-1))

    def screened(self, redacted: Sequence[Unit]) -> Sequence[Unit]:
        """Redacted units, with more spans over whatever else may be a secret."""
        return self._each("Screening", redacted, lambda block, _: self._public.screen(block))

    def relaxed(self, redacted: Sequence[Unit]) -> Sequence[Unit]:
        """Redacted units, with more spans over identifiers, rare words and what recurs in a few."""
        redacted = stored(redacted)
        return stored(relaxed(redacted, self.screened(redacted), self.allowed))

    @cached_property
    def all_screened(self) -> Sequence[Unit]:
        return self.screened(self.redacted(self.units))

    def _filled(self, units: Sequence[Unit], indices: Sequence[int]) -> Sequence[Unit]:
        fill = self._public.filler(people=self.replacement == "fills")

        def work(block: list[Unit], places: Sequence[int]) -> list[Unit]:
            return fill(block, [indices[place] for place in places], self.seed)

        return self._each("Writing replacements", units, work)

    def _each(self, title: str, units: Sequence[Unit], work: Work) -> Sequence[Unit]:
        with self.progress(title) as show:
            return transformed(units, work, self.processes, show)

    @cached_property
    def _replacer(self) -> Replacer:
        return Masks() if self.replacement == "masks" else Fakes()

    @cached_property
    def _public(self) -> PublicModel:
        return PublicModel(self.model, self.encoder.tokenizer, self.allowed)
