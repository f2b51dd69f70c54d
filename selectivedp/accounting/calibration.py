"""The least noise that meets a target, by the same accountant that reports the result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from selectivedp.accounting.figures import amplified_epsilon, epsilon
from selectivedp.accounting.ledger import Mechanism
from selectivedp.accounting.limits import check_epsilon, check_steps
from selectivedp.accounting.misses import ASSUMED_TOKEN_RATE, MissRate
from selectivedp.errors import InputError

MIN_NOISE, MAX_NOISE = 0.05, 1e5
_LIGHT_EPSILON = 0.5


def calibrate_noise(
    target_epsilon: float,
    delta: float,
    sample_rate: float,
    steps: int,
    others: Sequence[Mechanism] = (),
) -> float:
    """Find the least noise multiplier at which DP-SGD meets a target epsilon.

    Guarantee: with the result, these steps and `others` are together (`target_epsilon`, `delta`)
    differentially private for adding or removing one privacy unit. The result is within 0.1% of
    the least multiplier for which `epsilon` shows that.

    Args:
        target_epsilon: The add/remove epsilon to stay within.
        delta: The delta at which it must hold.
        sample_rate: The probability that a unit is in a batch, under Poisson sampling.
        steps: The number of noised steps.
        others: Mechanisms that share the budget. Their noise stays as it is.

    Raises:
        InputError: If the target needs a multiplier above 100,000, or is met by one of 0.05.

    Examples:
        >>> noise = calibrate_noise(3.0, delta=1e-6, sample_rate=0.25, steps=60)
        >>> round(noise, 1)
        3.2
        >>> 2.99 < epsilon([Mechanism("dpsgd", "original", 0.25, noise, 60)], 1e-6) <= 3
        True
    """
    return _meet(target_epsilon, _add_remove(delta, sample_rate, steps, others))


def light_noise(
    sample_rate: float, steps: int, delta: float, miss_rate: MissRate | None = None
) -> float:
    """Find the noise multiplier that "Just Fine-tune Twice" gives a lightly noised first phase.

    It is the one that would give epsilon 0.5 if the sample rate were multiplied by the share of
    tokens that belong to missed secrets. That 0.5 is no guarantee, since a secret that is missed
    stays missed at every step. `epsilons` gives the figures that do hold.

    Args:
        sample_rate: The probability that a unit is in a batch.
        steps: The number of steps in the phase.
        delta: The run's delta.
        miss_rate: The detector's. Without it, 1% of tokens are taken to be missed secrets.

    Examples:
        >>> round(light_noise(sample_rate=0.01, steps=1000, delta=1e-6), 2)
        0.56
    """
    missed = ASSUMED_TOKEN_RATE if miss_rate is None else miss_rate.token_rate
    return _least_noise(_LIGHT_EPSILON, _add_remove(delta, sample_rate * missed, steps))


def calibrate_missed(
    target: float,
    delta: float,
    first: Mechanism,
    others: Sequence[Mechanism],
    *,
    miss_rate: MissRate | None = None,
    amplified: bool = False,
) -> float:
    """Find the least noise multiplier for a first phase that meets a target for missed secrets.

    Guarantee: with the result as the noise of `first`, the figure `missed` of `first` and `others`
    together is at most `target`. With `amplified`, that holds for `missed_amplified` instead.
    `Epsilons` defines both.

    Args:
        target: The epsilon to stay within, for a secret that the detector missed.
        delta: The delta at which it must hold.
        first: The phase that trains on redacted text. Its own noise multiplier is ignored.
        others: The rest of the ledger, earlier training included.
        miss_rate: The detector's. It is needed, and used, only with `amplified`.
        amplified: Whether to assume that mentions of secrets are missed at random.

    Raises:
        InputError: If `others` alone cost the whole target, or one of them is noise-free.

    Examples:
        >>> first = Mechanism("first", "redacted", sample_rate=1.0, noise_multiplier=0, steps=10)
        >>> second = Mechanism("dpsgd", "original", sample_rate=1.0, noise_multiplier=5, steps=10)
        >>> round(calibrate_missed(8.0, 1e-5, first, others=[second]), 1)
        5.8
    """
    check_epsilon(target)
    check_steps(first.steps, least=1)
    if amplified and miss_rate is None:
        raise InputError("a target for missed_amplified needs a labelled sample or a miss rate")
    floor = epsilon(others, delta, swap=True)
    if math.isinf(floor):
        raise InputError("no epsilon holds for missed secrets: another phase is noise-free")
    if target <= floor:
        raise InputError(
            f"epsilon {target:g} for missed secrets is out of reach: the other phases alone cost "
            f"{math.ceil(floor * 100) / 100:.2f}; aim above that, or lower their epsilon"
        )

    def figure(noise: float) -> float:
        noised = replace(first, noise_multiplier=noise)
        if amplified and miss_rate is not None:
            return amplified_epsilon([noised], others, delta, miss_rate)
        return epsilon([noised, *others], delta, swap=True)

    return _meet(target, figure)


def _add_remove(
    delta: float, rate: float, steps: int, others: Sequence[Mechanism] = ()
) -> Callable[[float], float]:
    check_steps(steps, least=1)
    return lambda noise: epsilon([Mechanism("", "original", rate, noise, steps), *others], delta)


def _meet(target: float, figure: Callable[[float], float]) -> float:
    check_epsilon(target)
    noise = _least_noise(target, figure)
    if noise == MIN_NOISE:
        raise InputError(
            f"epsilon {target:g} is too large to calibrate: a noise multiplier of {MIN_NOISE:g}, "
            f"which protects next to nothing, already gives {figure(noise):.4g}"
        )
    return noise


def _least_noise(target: float, figure: Callable[[float], float]) -> float:
    """A noise multiplier, within 0.1% of the least, at which `figure` was seen to meet target."""
    from scipy.optimize import brentq

    enough = []

    def excess(log_noise: float) -> float:
        noise = float(f"{math.exp(log_noise):.5g}")
        value = figure(noise)
        if value <= target:
            enough.append(noise)
        return math.log((value + 1e-9) / (target + 1e-9))

    lowest, highest = math.log(MIN_NOISE), math.log(MAX_NOISE)
    low = high = 0.0
    while excess(high) > 0:
        if high == highest:
            raise InputError(
                f"epsilon {target:g} is too small to calibrate: "
                f"it needs a noise multiplier above {MAX_NOISE:g}"
            )
        low, high = high, min(high + max(excess(high) / 2, 0.4), highest)
    while excess(low) <= 0:
        if low == lowest:
            return MIN_NOISE
        low, high = max(low - 0.4, lowest), low
    brentq(excess, low, high, xtol=5e-4)
    return min(enough)
