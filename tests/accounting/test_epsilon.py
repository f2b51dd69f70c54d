"""The accountant against reference values, exact formulas and two other accountants."""

import math
import random

import dp_accounting
import mpmath
import pytest
from dp_accounting.pld import privacy_loss_distribution
from prv_accountant import PoissonSubsampledGaussianMechanism, PRVAccountant

from selectivedp.accounting import Mechanism, epsilon, pld
from selectivedp.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:selectivedp")


def run(rate, sigma, steps):
    return Mechanism("private", "original", rate, sigma, steps)


def log_uniform(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def gaussian_delta(mu, eps):
    with mpmath.workdps(50):
        mu, eps = mpmath.mpf(mu), mpmath.mpf(eps)
        return mpmath.ncdf(mu / 2 - eps / mu) - mpmath.exp(eps) * mpmath.ncdf(-mu / 2 - eps / mu)


@pytest.mark.parametrize(
    ("rate", "sigma", "steps", "delta", "plain", "swap"),
    [
        (0.01, 1.0, 1000, 1e-5, "1.828", "2.843"),
        (0.25, 3.3, 60, 1e-6, "2.924", "5.829"),
        (0.004, 0.6, 2500, 1e-6, "5.744", "6.539"),
        (1, 5.0, 10, 1e-5, "2.594", "5.759"),
        (512 / 2361, 0.9446, 1000, 1e-6, "81.2", "159.0"),
        (0.01 * 512 / 2361, 0.9446, 1000, 1e-6, "0.503", "0.685"),
    ],
)
def test_reference_values_are_met_from_above(rate, sigma, steps, delta, plain, swap):
    for reference, swapped in ((plain, False), (swap, True)):
        rounding = 0.5 * 10 ** -len(reference.split(".")[1])
        found = epsilon([run(rate, sigma, steps)], delta, swap=swapped)
        assert float(reference) - rounding <= found <= float(reference) * 1.002 + rounding


@pytest.mark.parametrize("swap", [False, True])
def test_unsampled_releases_have_the_exact_gaussian_epsilon(swap):
    rng = random.Random(0)
    for _ in range(30):
        runs = [run(1, log_uniform(rng, 0.05, 500), int(log_uniform(rng, 1, 1e6))) for _ in "ab"]
        delta = log_uniform(rng, 1e-18, 1e-4)
        mu = (1 + swap) * math.sqrt(sum(r.steps / r.noise_multiplier**2 for r in runs))
        found = epsilon(runs, delta, swap=swap)
        assert gaussian_delta(mu, found) <= delta < gaussian_delta(mu, found * (1 - 1e-5))


def test_long_compositions_stay_exact_at_tiny_deltas():
    """The numerical path, on the one case with a formula. A plain FFT fails this."""
    rng = random.Random(1)
    for _ in range(20):
        sigma, steps = log_uniform(rng, 0.05, 1000), int(log_uniform(rng, 1, 1e6))
        delta, mu = log_uniform(rng, 1e-18, 1e-8), math.sqrt(steps) / sigma
        found = pld._sampled_epsilon([pld.Gaussian(1, sigma, steps)], delta, pld.AdjacencyType.ADD)
        assert gaussian_delta(mu, found) <= delta < gaussian_delta(mu, found * 0.997)


@pytest.mark.parametrize("swap", [False, True])
def test_one_sampled_step_matches_direct_integration(swap):
    def true_delta(rate, sigma, eps):
        """N(0, sigma) is the sum without the unit, which adds 1, or -1 with its other value."""

        def mix(function, x, shift):
            return (1 - rate) * function(x, 0, sigma) + rate * function(x, shift, sigma)

        def loss(x):
            return mpmath.log(mix(mpmath.npdf, x, 1) / mix(mpmath.npdf, x, -swap)) - eps

        x = mpmath.findroot(loss, (0, 1 + 20 * sigma), solver="bisect", tol=1e-25, maxsteps=200)
        return mix(mpmath.ncdf, -x, -1) - mpmath.exp(eps) * mix(mpmath.ncdf, -x, swap)

    for rate, sigma, delta in [(0.3, 0.05, 1e-6), (1e-6, 0.3, 1e-12), (0.01, 4, 1e-10)]:
        found = epsilon([run(rate, sigma, 1)], delta, swap=swap)
        with mpmath.workdps(40):
            assert true_delta(rate, sigma, found) <= delta < true_delta(rate, sigma, found * 0.99)


@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize(
    "runs",
    [
        [run(0.05, 0.7, 400), run(0.2, 2.5, 100)],
        [run(0.02, 1.1, 300), run(1, 8, 3), run(1, 20, 50)],
        [run(0.9, 0.4, 5)],
    ],
)
def test_mixed_ledgers_agree_with_dp_accounting(runs, swap):
    relation = "REPLACE_ONE" if swap else "ADD_OR_REMOVE_ONE"
    composed = privacy_loss_distribution.identity(1e-3)
    for entry in runs:
        step = privacy_loss_distribution.from_gaussian_mechanism(
            entry.noise_multiplier,
            sampling_prob=entry.sample_rate,
            value_discretization_interval=1e-3,
            neighboring_relation=dp_accounting.NeighboringRelation[relation],
        )
        composed = composed.compose(step.self_compose(entry.steps))
    expected = composed.get_epsilon_for_delta(1e-6)
    assert expected * 0.9998 <= epsilon(runs, 1e-6, swap=swap) <= expected * 1.002


@pytest.mark.parametrize(("rate", "sigma", "steps"), [(0.03, 1.2, 500), (0.001, 0.8, 5000)])
def test_epsilon_lies_within_prv_accountants_proven_bounds(rate, sigma, steps):
    step = PoissonSubsampledGaussianMechanism(rate, sigma)
    oracle = PRVAccountant([step], 0.01, 1e-10, max_self_compositions=[steps])
    lower, _, upper = oracle.compute_epsilon(1e-7, [steps])
    assert lower <= epsilon([run(rate, sigma, steps)], 1e-7) <= upper


def test_extreme_runs_lie_between_one_step_and_the_renyi_bound():
    rng = random.Random(2)
    for _ in range(40):
        rate, sigma = log_uniform(rng, 1e-6, 1), log_uniform(rng, 0.05, rng.choice([2, 500]))
        steps, delta = int(log_uniform(rng, 2, 1e6)), log_uniform(rng, 1e-12, 1e-4)
        renyi = dp_accounting.rdp.RdpAccountant([2, 3, 5, 8, 16, 32, 64, 256])
        step = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(sigma))
        found = epsilon([run(rate, sigma, steps)], delta)
        assert found <= renyi.compose(step, steps).get_epsilon(delta)
        assert found >= epsilon([run(rate, sigma, 1)], delta) * 0.999
        assert found * 0.99 <= epsilon([run(rate, sigma, steps)], delta, swap=True) < math.inf


@pytest.mark.parametrize("sigma", [1e-300, 1e-7, 1e-3, 1e6, 1e300])
@pytest.mark.parametrize("rate", [1e-300, 1e-9, 0.5, 1 - 1e-16, 1])
def test_absurd_settings_still_give_a_bound(rate, sigma):
    found = epsilon([run(rate, sigma, 1000)], 1e-6, swap=True)
    assert found > 1e5 if sigma < 1 and rate > 0.1 else found >= 0


def test_splitting_an_entry_changes_nothing():
    whole = epsilon([run(0.02, 0.9, 1000)], 1e-6)
    assert epsilon([run(0.02, 0.9, 1)] * 1000, 1e-6) == whole
    unlike = [run(0.02, 0.9, 300), run(0.02, 0.9 + 1e-9, 700)]
    assert epsilon(unlike, 1e-6) == pytest.approx(whole, 1e-4)


def test_a_noise_free_step_is_infinite_and_no_step_is_free():
    assert epsilon([run(0.1, 1, 10), run(0.1, 0, 1)], 1e-6) == math.inf
    assert epsilon([run(0.1, 0, 0)], 1e-6) == epsilon([], 1e-6) == 0


@pytest.mark.parametrize("delta", [0, -1e-6, 1, 2, math.nan, math.inf, 1e-300, "1e-6", None])
def test_an_impossible_delta_is_refused(delta):
    with pytest.raises(InputError, match="delta must be"):
        epsilon([], delta)
