import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

from selectivedp.accounting import Mechanism, epsilon
from selectivedp.attacks import Exposure, one_run_epsilon
from selectivedp.attacks.advantage import Failures, estimate_advantage
from selectivedp.attacks.exposure import advantage, epsilon_from_ranks
from selectivedp.attacks.gradients import engine_epsilon
from selectivedp.attacks.stats import auc, epsilon_lower_bound, roc, tpr_at_fpr
from selectivedp.engine import Entropy, Privacy
from selectivedp.engine.step import Step

scores = st.lists(st.integers(-8, 8) | st.floats(-8, 8), min_size=1, max_size=120)


@given(scores, scores, st.sampled_from([0.001, 0.01, 0.1, 0.25]))
def test_metrics_agree_with_scikit_learn_ties_included(positives, negatives, fpr):
    truth, values = [1] * len(positives) + [0] * len(negatives), positives + negatives
    false, true, _ = roc_curve(truth, values, drop_intermediate=False)
    area, rate = auc(positives, negatives), tpr_at_fpr(positives, negatives, fpr)
    assert np.allclose(roc(positives, negatives), (false, true))
    assert area.value == pytest.approx(roc_auc_score(truth, values))
    assert rate.value == pytest.approx(true[false <= fpr].max())
    assert all(0 <= each.low <= each.value <= each.high <= 1 for each in (area, rate))


@pytest.mark.parametrize("shift", [0, 1.5])
def test_intervals_cover_the_truth(shift):
    rng = np.random.default_rng(0)
    truths = stats.norm.cdf(shift / math.sqrt(2)), stats.norm.sf(stats.norm.isf(0.01) - shift)
    covered = []
    for _ in range(200):
        sides = rng.normal(shift, size=100), rng.normal(size=500)
        pairs = zip((auc(*sides), tpr_at_fpr(*sides, 0.01)), truths, strict=True)
        covered.append([each.low <= truth <= each.high for each, truth in pairs])
    assert (np.mean(covered, 0) >= 0.92).all()


def test_perfect_separation_of_a_small_sample_is_not_certainty():
    positives, negatives = np.arange(20, 40), np.arange(20)
    assert 0.8 < auc(positives, negatives).low < 0.97
    assert tpr_at_fpr(positives, negatives, 0.001).low == 0


@pytest.mark.parametrize(
    ("rate", "sizes"), [(0.5, (12, 100)), (0.03, (100, 12)), (0.03, (12, 100))]
)
def test_equal_rates_rarely_look_like_an_advantage(rate, sizes):
    rng = np.random.default_rng(0)
    sides = ([Failures.of(rng.random(size) < rate) for size in sizes] for _ in range(400))
    assert np.mean([estimate_advantage(*each, 0.05).low > 0 for each in sides]) <= 0.07


@pytest.mark.parametrize("sizes", [(12, 12), (240, 12), (12, 240), (240, 80)])
@pytest.mark.parametrize("chance", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("all_or_nothing", [True, False])
def test_the_high_end_covers_the_true_advantage(sizes, chance, all_or_nothing):
    """Training memorises 35% of the units, and leaves the rest as likely to fail as the control."""
    rng, decoys = np.random.default_rng(0), 1 if all_or_nothing else 7
    missed = 0
    for _ in range(500):
        ours, control = (rng.binomial(decoys, chance, size) / decoys for size in sizes)
        ours[rng.random(len(ours)) < 0.35] = 1
        missed += estimate_advantage(Failures.of(ours), Failures.of(control), 0.01).high < 0.35
    assert missed <= 10  # 5 are expected of an exact 99% bound


def test_the_canaries_high_end_holds_when_exposure_is_not_exponential():
    rng, shift = np.random.default_rng(0), math.sqrt(2) * stats.norm.ppf((1 + 0.35) / 2)
    missed = 0
    for _ in range(300):
        ranks = 1 + rng.binomial(1023, stats.norm.sf(rng.normal(shift, size=72)))
        missed += advantage([Exposure(None, rank, 1024, 0) for rank in ranks], 0.01).high < 0.35
    assert missed <= 7


def test_canary_advantage_is_positive_just_when_fishers_test_rejects():
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(100):
        ranks = rng.integers(1, 300, size=4)
        found = advantage([Exposure(None, rank, 1024, 0) for rank in ranks], 0.01).low > 0
        assert found == (stats.combine_pvalues(ranks / 1024).pvalue < 0.01)
        outcomes.add(found)
    assert outcomes == {True, False}


def test_one_run_bound_is_the_binomial_bound_at_delta_zero_and_lower_with_delta():
    share = stats.binomtest(75, 100, alternative="greater").proportion_ci().low
    odds = math.log(share / (1 - share))
    assert epsilon_lower_bound(75, 100, 100, 0.0) == pytest.approx(odds)
    assert epsilon_lower_bound(75, 100, 100, 0.0, choices=9) == pytest.approx(odds + math.log(8))
    assert (
        0
        < epsilon_lower_bound(75, 100, 1000, 1e-4)
        < epsilon_lower_bound(75, 100, 100, 1e-4)
        < odds
    )
    assert epsilon_lower_bound(50, 100, 100, 0.0) == epsilon_lower_bound(0, 100, 100, 0.0) == 0


def test_one_run_bounds_are_tight_and_valid_for_randomised_response():
    rng, true = np.random.default_rng(0), 2.0
    binary, wide = [], []
    for _ in range(40):
        right = rng.random(500) < 1 / (1 + math.exp(-true))
        binary.append(one_run_epsilon(np.where(right, 1.0, -1.0), 0.0))
        first = rng.random(500) < math.exp(true) / (math.exp(true) + 31)
        wide.append(
            epsilon_from_ranks([Exposure(None, 1, 32, 31 * won) for won in first], 0.0, 0.05)
        )
    for bounds in (binary, wide):
        assert np.mean(np.array(bounds) > true) <= 0.1 and np.median(bounds) > 0.8 * true


@pytest.mark.parametrize("fault", [None, "no noise", "no clipping"])
def test_gradient_canaries_refute_the_claimed_epsilon_just_when_the_engine_is_broken(
    fault, monkeypatch
):
    noise, delta = 13.0, 1e-9
    claimed = epsilon([Mechanism("step", "original", 1.0, noise, 1)], delta, swap=True)
    if fault == "no noise":
        monkeypatch.setattr(Entropy, "add_noise", lambda *_: None)
    if fault == "no clipping":
        clip = Step.add_clipped
        monkeypatch.setattr(
            Step, "add_clipped", lambda step, units, _, totals: clip(step, units, math.inf, totals)
        )
    measured = engine_epsilon(Privacy(1.0, noise), delta, canaries=2000, alpha=1e-6)
    assert claimed <= 1
    assert (measured > claimed) == (fault is not None)
