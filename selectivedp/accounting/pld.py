"""An upper bound on the epsilon of composed, Poisson-sampled Gaussian mechanisms.

dp-accounting gives each step's exact privacy curve. The curve is discretised pessimistically
("Connect the Dots", Doroshenko et al. 2022) and the steps are composed by FFT. The composition is
done here because a plain FFT's round-off, about 1e-16 per step, swamps a small delta in a long
run. Tilting the distribution towards the tail in question makes that error relative to delta.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from dp_accounting.pld.privacy_loss_mechanism import AdjacencyType, GaussianPrivacyLoss
from scipy import fft, optimize, special

_MIN_POINTS, _MAX_POINTS = 2**10, 2**15  # for one step's losses
_THINNING = 100  # neighbouring points differ by one spacing, or by about 0.5% if that is more
_MAX_WINDOW = 2**20  # points for the composed losses
_MIN_SPACING = 1e-8
_TAIL = 1e-4  # the share of delta that each truncation may use
_ROUND_OFF = 1e-15  # the FFT's relative error, per step composed
_MARGIN = 1 + 1e-6  # for all other rounding


class Gaussian(NamedTuple):
    """Repeats of one mechanism, with positive noise."""

    rate: float
    sigma: float
    steps: int


class _Losses(NamedTuple):
    """One step's privacy loss: `points` times the grid's spacing, or else infinite."""

    points: np.ndarray
    log_mass: np.ndarray
    infinite: float
    steps: int

    def log_mgf(self, tilt: float) -> float:
        terms = self.log_mass + tilt * self.points
        top = terms.max()
        return float(top + np.log(np.exp(terms - top).sum()))


@lru_cache(maxsize=4096)
def composed_epsilon(parts: tuple[Gaussian, ...], delta: float, swap: bool) -> float:
    """Epsilon for replacing one unit if `swap`, else for the worse of adding and removing one."""
    sampled = [part for part in parts if part.rate < 1]
    # Sampling never raises epsilon, so ignoring it gives a bound; without sampling it is exact.
    bound = _gaussian_epsilon(_strength(parts) * (2 if swap else 1), delta)
    if sampled and 0 < bound < 1e15:
        if strength := _strength([part for part in parts if part.rate == 1]):
            sampled.append(Gaussian(1.0, 1 / strength, 1))
        sides = [AdjacencyType.REPLACE] if swap else [AdjacencyType.REMOVE, AdjacencyType.ADD]
        bound = min(bound, max(_sampled_epsilon(sampled, delta, side) for side in sides))
    return float(bound * _MARGIN)


def _strength(parts: Sequence[Gaussian]) -> float:
    """1 / sigma of the single Gaussian release that these equal when none is sampled."""
    return math.hypot(*(math.sqrt(part.steps) / part.sigma for part in parts))


def _gaussian_epsilon(mu: float, delta: float) -> float:
    """The exact epsilon of telling N(0, 1) from N(mu, 1) (Balle and Wang 2018)."""

    def excess(z: float) -> float:  # at epsilon = mu * (z + mu / 2), in a form that cannot overflow
        second = math.exp(-z * z / 2) * special.erfcx((z + mu) / math.sqrt(2)) / 2
        return special.ndtr(-z) - second - delta

    if math.isinf(mu * mu):
        return math.inf
    if special.erf(mu / math.sqrt(8)) <= delta:
        return 0.0
    z = -special.ndtri(delta)  # enough by itself, and tight when mu is large
    if 1e-6 < mu < 1e6 and excess(-mu / 2) > 0:
        z = optimize.brentq(excess, -mu / 2, z, xtol=1e-12) + 1e-9
    return float(mu * (z + mu / 2))


def _sampled_epsilon(parts: Sequence[Gaussian], delta: float, side: AdjacencyType) -> float:
    steps = sum(part.steps for part in parts)
    curves = [
        GaussianPrivacyLoss(
            part.sigma,
            sampling_prob=part.rate,
            adjacency_type=side,
            log_mass_truncation_bound=math.log(_TAIL * delta / steps),
        )
        for part in parts
    ]
    bounds = [curve.connect_dots_bounds() for curve in curves]
    span = max(bound.epsilon_upper - bound.epsilon_lower for bound in bounds)
    # Discretising adds about spacing^2 / 6 to a step's variance: keep that near a thousandth.
    spacing = 0.08 * math.sqrt(sum(part.steps * _variance(part) for part in parts) / steps)
    spacing = max(min(spacing, span / _MIN_POINTS), span / _MAX_POINTS, _MIN_SPACING)
    while True:
        losses = [
            _discretise(curve, spacing, part.steps)
            for curve, part in zip(curves, parts, strict=True)
        ]
        finite_delta = delta - sum(loss.steps * loss.infinite for loss in losses)
        tilt, low, high = _window(losses, finite_delta)
        if high - low <= _MAX_WINDOW:
            mass = _compose(losses, tilt, low, high)
            return _read_epsilon(mass, low, spacing, finite_delta * (1 - _TAIL))
        spacing *= 1.2 * (high - low) / _MAX_WINDOW


def _variance(part: Gaussian) -> float:
    """Roughly the variance of one step's privacy loss. It only sets the grid."""
    precision = part.sigma**-2
    return min(precision, part.rate**2 * math.expm1(min(precision, 700)))


def _discretise(curve: GaussianPrivacyLoss, spacing: float, steps: int) -> _Losses:
    """The distribution on the grid whose privacy curve joins the true curve's values there."""
    bounds = curve.connect_dots_bounds()
    first, last = (
        math.floor(bounds.epsilon_lower / spacing),
        math.ceil(bounds.epsilon_upper / spacing),
    )
    # Any subset of the grid gives a bound, so points thin out in proportion to the loss.
    start, stop = math.asinh(first / _THINNING), math.asinh(last / _THINNING)
    thinned = _THINNING * np.sinh(np.arange(start, stop, 0.5 / _THINNING))
    points = np.union1d(np.rint(thinned).astype(np.int64), [first, last])
    deltas = np.asarray(curve.get_delta_for_epsilon(points * spacing))
    # The mass above each point. Rounding may only move mass upwards, to larger losses.
    gaps = np.minimum(np.diff(points) * spacing, 700)
    above = deltas - np.append(np.diff(deltas) / np.expm1(gaps), 0)
    above = np.maximum.accumulate(above.clip(0, 1)[::-1])[::-1]
    mass = -np.diff(above, prepend=1)
    return _Losses(points[mass > 0], np.log(mass[mass > 0]), float(above[-1]), steps)


def _window(losses: Sequence[_Losses], delta: float) -> tuple[float, int, int]:
    """The tilt that centres the composed loss near epsilon, and the points that matter.

    The mass above the last point is at most `_TAIL * delta`.
    """

    def log_mgf(tilt: float) -> float:
        return sum(loss.steps * loss.log_mgf(tilt) for loss in losses)

    tilt, _ = _chernoff(log_mgf, delta)
    _, below = _chernoff(lambda t: log_mgf(-t), 1e-9 * (1 - delta))
    _, above = _chernoff(log_mgf, _TAIL * delta)
    centre = log_mgf(tilt)
    _, tilted_above = _chernoff(lambda t: log_mgf(tilt + t) - centre, 1e-9)
    return tilt, math.floor(-below) - 1, math.ceil(max(above, tilted_above)) + 1


def _chernoff(log_mgf: Callable[[float], float], mass: float) -> tuple[float, float]:
    """The best exponent of a Chernoff bound, and a point with at most `mass` above it."""
    best = optimize.minimize_scalar(
        lambda log_t: (log_mgf(math.exp(log_t)) - math.log(mass)) / math.exp(log_t),
        bounds=(-20, 1),
        method="bounded",
        options={"xatol": 0.02},
    )
    return math.exp(best.x), float(best.fun)


def _compose(losses: Sequence[_Losses], tilt: float, low: int, high: int) -> np.ndarray:
    """Upper bounds on the composed loss's mass at each point from `low` to at least `high`.

    Mass outside the window wraps round into it, which can only raise the bounds.
    """
    size = fft.next_fast_len(high - low + 1, real=True)
    spectrum = np.ones(size // 2 + 1, dtype=complex)
    log_scale = 0.0
    for loss in losses:
        log_total = loss.log_mgf(tilt)
        tilted = np.exp(loss.log_mass + tilt * loss.points - log_total)
        spectrum *= fft.rfft(np.bincount(loss.points % size, tilted, size)) ** loss.steps
        log_scale += loss.steps * log_total
    error = _ROUND_OFF * (sum(loss.steps for loss in losses) + 10) * np.abs(spectrum).mean()
    composed = np.roll(fft.irfft(spectrum, size), -low).clip(0) + error
    return np.exp(np.minimum(np.log(composed) + log_scale - tilt * (low + np.arange(size)), 0))


def _read_epsilon(mass: np.ndarray, low: int, spacing: float, delta: float) -> float:
    """The least epsilon at which the mean of max(0, 1 - exp(epsilon - loss)) is within delta."""
    weights = -np.expm1(-spacing * np.arange(len(mass)))

    def delta_at(index: int) -> float:
        return float(mass[index:] @ weights[: len(mass) - index])

    index = bisect.bisect_left(range(len(mass)), True, key=lambda i: delta_at(i) <= delta)
    epsilon = (low + index) * spacing
    if index:  # between two points, delta is linear in exp(epsilon)
        share = (delta - delta_at(index)) / (delta_at(index - 1) - delta_at(index))
        epsilon += math.log1p(share * math.expm1(-spacing))
    return max(epsilon, 0.0)
