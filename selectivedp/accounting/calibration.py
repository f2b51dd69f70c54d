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
    """The noise multiplier whose add/remove epsilon, with `others`, is just within the target."""
    return _meet(target_epsilon, _add_remove(delta, sample_rate, steps, others))


def light_noise(
    sample_rate: float, steps: int, delta: float, miss_rate: MissRate | None = None
) -> float:
    """The noise of "Just Fine-tune Twice": epsilon 0.5 at the sample rate times the miss rate.

    This picks a noise multiplier and guarantees nothing, since a miss is not redrawn at each step.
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
    """The noise multiplier for `first` that brings `missed`, or `missed_amplified`, within target.

    `others` is the rest of the ledger, earlier training included. `first`'s own noise is ignored.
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
