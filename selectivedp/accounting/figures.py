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
    """The four epsilons of a trained model. Each is an upper bound, or None for no guarantee.

    Attributes:
        detected: Compares the run with one in which a privacy unit adds nothing to the phases
            that see original text. It is the add/remove epsilon that most papers quote.
        detected_swap: Compares one value of a unit's detected secrets with any other value that
            gives the same masked text. It is the epsilon of selective differential privacy.
        missed: The same comparison for a secret that the detector missed, in the worst case.
        missed_amplified: As `missed`, if each mention of a secret were missed at random, whatever
            its value. Real detectors miss some values every time.
    """

    detected: float | None
    detected_swap: float | None
    missed: float | None
    missed_amplified: float | None


def default_delta(units: int) -> float:
    """Choose delta: the largest power of ten that is at most 1e-6 and at most 0.1 / `units`.

    Args:
        units: The number of privacy units in the training data.

    Examples:
        >>> default_delta(5_000), default_delta(100_000), default_delta(100_001)
        (1e-06, 1e-06, 1e-07)
    """
    digits = len(str(units - 1))  # 10 ** digits is at least `units`
    exponent = max(6, digits + 1)
    return float(f"1e-{exponent}")


def round_up(value: float, digits: int = 3) -> str:
    """Write an upper bound as text, rounded up so that it is still an upper bound.

    Args:
        value: A finite number, such as an epsilon.
        digits: How many significant digits to keep.

    Examples:
        >>> round_up(2.9241)
        '2.93'
    """
    exact = Decimal(repr(float(value)))
    rounded = exact.quantize(Decimal(1).scaleb(exact.adjusted() - digits + 1), ROUND_CEILING)
    return f"{float(rounded):.12g}"


def epsilon(mechanisms: Iterable[Mechanism], delta: float, *, swap: bool = False) -> float:
    """Compute the epsilon of several mechanisms together, whatever text each of them sees.

    Guarantee: releasing every step of every mechanism is (epsilon, `delta`) differentially private
    for one privacy unit. Every approximation in the computation errs upwards.

    Args:
        mechanisms: The steps that were taken, such as a ledger's entries, in any order.
        delta: The delta at which the epsilon holds.
        swap: Whether neighbouring datasets differ by replacing a unit with any other. By default
            they differ by adding or removing one.

    Returns:
        An upper bound on epsilon, which is infinite if any step is noise-free.

    Examples:
        >>> run = [Mechanism("dpsgd", "original", sample_rate=0.25, noise_multiplier=3.3, steps=60)]
        >>> round_up(epsilon(run, delta=1e-6)), round_up(epsilon(run, delta=1e-6, swap=True))
        ('2.93', '5.83')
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
    """Compute the four epsilons of a ledger, which `Epsilons` defines.

    Guarantee: each figure is an upper bound at `delta`. The two for detected secrets count the
    mechanisms that see original text, and the two for missed secrets count all mechanisms.

    Args:
        mechanisms: The ledger's entries, in order.
        delta: The delta at which the figures hold.
        miss_rate: The detector's. Without it, `missed_amplified` is None.
        earlier_phases: How many entries at the start come from earlier training. The miss rate
            says nothing of the detector that was used then, so they are never amplified.

    Examples:
        A noise-free phase on redacted text costs detected secrets nothing, and leaves missed ones
        with no guarantee:

        >>> first = Mechanism("first", "redacted", 0.01, noise_multiplier=0, steps=500)
        >>> second = Mechanism("dpsgd", "original", 0.25, noise_multiplier=3.3, steps=60)
        >>> figures = epsilons([first, second], delta=1e-6)
        >>> round_up(figures.detected), round_up(figures.detected_swap), figures.missed
        ('2.93', '5.83', None)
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
    """Compute how the epsilons of detected secrets grow during a run, for a plot.

    Args:
        mechanisms: The ledger's entries, which are taken to run one after another.
        delta: The delta at which the figures hold.
        points: How many evenly spaced steps to report, from step 0. The last step of each entry
            is reported too.

    Returns:
        A row of (steps so far, `detected`, `detected_swap`) for each of those steps.

    Examples:
        >>> run = [Mechanism("dpsgd", "original", sample_rate=1.0, noise_multiplier=5, steps=10)]
        >>> [(step, round_up(swap)) for step, _, swap in epsilons_by_step(run, 1e-5, points=2)]
        [(0, '0'), (5, '3.85'), (10, '5.76')]
    """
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
