"""The ranges that the accountant accepts."""

import math
from numbers import Integral, Real

from selectivedp.errors import InputError

MIN_EPSILON = 1e-3
MIN_DELTA = 1e-20
MAX_STEPS = 10**8


def check_epsilon(epsilon: float) -> None:
    """Raise `InputError` unless a target epsilon is a finite number of at least 0.001."""
    if not (is_number(epsilon) and epsilon >= MIN_EPSILON):
        raise InputError(
            f"epsilon must be a finite number of at least {MIN_EPSILON:g}, not {epsilon!r}"
        )


def check_delta(delta: float) -> None:
    """Raise `InputError` unless delta is a number of at least 1e-20 and below 1."""
    if not (is_number(delta) and MIN_DELTA <= delta < 1):
        raise InputError(f"delta must be at least {MIN_DELTA:g} and below 1, not {delta!r}")


def check_steps(steps: int, least: int = 0) -> None:
    """Refuse anything but a count of steps."""
    if not (is_number(steps) and isinstance(steps, Integral) and least <= steps <= MAX_STEPS):
        raise InputError(
            f"steps must be a whole number from {least} to {MAX_STEPS:,}, not {steps!r}"
        )


def is_number(value: object) -> bool:
    """Whether this is a finite real number, and not a boolean."""
    if isinstance(value, Integral):
        return not isinstance(value, bool) and abs(int(value)) < 1e300
    return isinstance(value, Real) and math.isfinite(value)
