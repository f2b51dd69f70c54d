"""The epsilons that a ledger amounts to. Each is an upper bound."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Decimal
from itertools import accumulate

from selectivedp.accounting.ledger import Mechanism
from selectivedp.accounting.limits import check_delta
from selectivedp.accounting.misses import MissRate

_DELTA_SPLITS = (0.1, 0.5, 0.9)  # shares of delta to try for the amplified phases


@dataclass(frozen=True)
class Epsilons:
    """None means no guarantee.

    detected: this run against one where a unit adds nothing to the phases that see originals.
    detected_swap: one value of a unit's detected secrets against any other.
    missed: the same for a secret that the detector missed, in the worst case.
    missed_amplified: the same if each mention were missed at random, whatever its value.
    """

    detected: float | None
    detected_swap: float | None
    missed: float | None
    missed_amplified: float | None


def default_delta(units: int) -> float:
    """The largest power of ten that is at most 1e-6 and at most a tenth of 1 / units."""
    return float(f"1e-{max(6, len(str(units - 1)) + 1)}")


def round_up(value: float, digits: int = 3) -> str:
    """A bound to `digits` significant digits, never below its value."""
    exact = Decimal(repr(float(value)))
    rounded = exact.quantize(Decimal(1).scaleb(exact.adjusted() - digits + 1), ROUND_CEILING)
    return f"{float(rounded):.12g}"


def epsilon(mechanisms: Iterable[Mechanism], delta: float, *, swap: bool = False) -> float:
    """Epsilon of all the mechanisms together; infinite if any step is noise-free.

    Neighbouring datasets differ by adding or removing a unit or, with `swap`, by replacing one.
    """
    check_delta(delta)
    return _epsilon(mechanisms, delta, swap)


def _epsilon(mechanisms: Iterable[Mechanism], delta: float, swap: bool) -> float:
    from selectivedp.accounting.pld import Gaussian, composed_epsilon  # slow to import

    # Order does not matter, so like steps are composed at once, however many entries hold them.
    steps: Counter[tuple[float, float]] = Counter()
    for entry in mechanisms:
        steps[entry.sample_rate, entry.noise_multiplier] += entry.steps
    parts = tuple(Gaussian(*kind, count) for kind, count in sorted(steps.items()) if count)
    if any(part.sigma == 0 for part in parts):
        return math.inf
    return composed_epsilon(parts, float(delta), swap)


def epsilons(
    mechanisms: Iterable[Mechanism],
    delta: float,
    miss_rate: MissRate | None = None,
    *,
    earlier_phases: int = 0,
) -> Epsilons:
    """All four figures.

    The first `earlier_phases` entries come from earlier training, of whose detector the miss rate
    says nothing, so they are never amplified.
    """
    entries = list(mechanisms)
    originals = [entry for entry in entries if entry.sees == "original"]
    amplified = math.inf
    if miss_rate is not None:
        earlier, latest = entries[:earlier_phases], entries[earlier_phases:]
        first = [entry for entry in latest if entry.sees != "original"]
        others = earlier + [entry for entry in latest if entry.sees == "original"]
        amplified = amplified_epsilon(first, others, delta, miss_rate)
    figures = (
        epsilon(originals, delta),
        epsilon(originals, delta, swap=True),
        epsilon(entries, delta, swap=True),
        amplified,
    )
    return Epsilons(*(figure if math.isfinite(figure) else None for figure in figures))


def epsilons_by_step(
    mechanisms: Sequence[Mechanism], delta: float, points: int = 12
) -> list[tuple[int, float, float]]:
    """(steps so far, detected, detected_swap) at evenly spaced steps and where each phase ends."""
    ends = [0, *accumulate(entry.steps for entry in mechanisms)]
    rows = []
    for step in sorted({*ends, *(ends[-1] * index // points for index in range(points))}):
        taken = [
            replace(entry, steps=min(entry.steps, step - start))
            for entry, start in zip(mechanisms, ends, strict=False)
            if entry.sees == "original" and start < step
        ]
        rows.append((step, epsilon(taken, delta), epsilon(taken, delta, swap=True)))
    return rows


def amplified_epsilon(
    first: Sequence[Mechanism], others: Sequence[Mechanism], delta: float, miss_rate: MissRate
) -> float:
    """Swap epsilon if `first` sees a unit's secrets only when, by chance, one of them is missed.

    A miss is drawn once and not at each step, so the amplification applies once, to all of `first`.
    """
    best = epsilon([*first, *others], delta, swap=True)  # holds however misses fall
    if not first or math.isinf(best):
        return best
    chance = miss_rate.unit_chance
    for share in _DELTA_SPLITS if others else (1.0,):
        seen = _epsilon(first, min(share * delta / chance, 0.5), swap=True)
        rest = _epsilon(others, (1 - share) * delta, swap=True) if others else 0.0
        # log(1 + chance * (exp(seen) - 1)), without overflow
        best = min(best, seen + math.log(chance + (1 - chance) * math.exp(-seen)) + rest)
    return best
