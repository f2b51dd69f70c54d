"""The record of every step taken, from which all epsilons are computed."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

from selectivedp.accounting.limits import check_steps, is_number
from selectivedp.errors import InputError
from selectivedp.versioned import check_format

FORMAT_VERSION = 1

Sees = Literal["screened", "redacted", "original"]

# Entries that the report says more of. Of earlier training it has only the ledger to go by.
LIGHT_NOISE = "light-noise"  # its noise came from `light_noise`
SUBSET = "subset"  # it saw text that the user screened


@dataclass(frozen=True)
class Mechanism:
    """`steps` noisy sums over Poisson samples of the units, each unit clipped to one norm.

    The noise is Gaussian, with `noise_multiplier` times that norm as its standard deviation;
    0 means a noise-free phase. An unsampled release has `sample_rate` 1.
    """

    name: str
    sees: Sees
    sample_rate: float
    noise_multiplier: float
    steps: int

    def __post_init__(self) -> None:
        rate, noise = self.sample_rate, self.noise_multiplier
        if not isinstance(self.name, str):
            raise InputError(f"a phase's name must be text, not {self.name!r}")
        if self.sees not in get_args(Sees):
            raise InputError(f"a phase sees one of {', '.join(get_args(Sees))}, not {self.sees!r}")
        if not (is_number(rate) and 0 < rate <= 1):
            raise InputError(f"the sample rate must be above 0 and at most 1, not {rate!r}")
        if not (is_number(noise) and noise >= 0):
            raise InputError(f"the noise multiplier must be finite and 0 or more, not {noise!r}")
        check_steps(self.steps)
        # NumPy scalars would lower the precision of the accounting, and are not JSON.
        object.__setattr__(self, "sample_rate", float(rate))
        object.__setattr__(self, "noise_multiplier", float(noise))
        object.__setattr__(self, "steps", int(self.steps))


class Ledger:
    """Mechanisms in the order in which they began. Entries are only ever added to."""

    def __init__(self, entries: Iterable[Mechanism] = ()) -> None:
        self._entries = list(entries)

    @property
    def entries(self) -> tuple[Mechanism, ...]:
        return tuple(self._entries)

    def open(self, name: str, sees: Sees, sample_rate: float, noise_multiplier: float) -> None:
        """Start an entry at 0 steps."""
        self._entries.append(Mechanism(name, sees, sample_rate, noise_multiplier, 0))

    def reserve(self, steps: int = 1, entry: int = -1) -> None:
        """Count steps in an entry. Call this, and store the ledger, before taking them."""
        check_steps(steps, least=1)
        if not self._entries:
            raise RuntimeError("open a ledger entry before reserving steps")
        counted = self._entries[entry]
        self._entries[entry] = replace(counted, steps=counted.steps + steps)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "entries": [asdict(e) for e in self._entries]}

    @classmethod
    def from_dict(cls, data: object) -> "Ledger":
        """Read `to_dict`'s output. Anything else is an error: a lost entry would lower epsilon."""
        check_format(data, FORMAT_VERSION, "the privacy ledger")
        match data:
            case {"entries": list(entries)}:
                try:
                    return cls(Mechanism(**entry) for entry in entries)
                except InputError as error:
                    reason = str(error)
                except TypeError:
                    reason = "an entry has missing or unknown fields"
            case _:
                reason = "it has no list of entries"
        raise InputError(f"the privacy ledger is damaged: {reason}")
