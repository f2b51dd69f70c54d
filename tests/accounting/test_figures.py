import math
from dataclasses import replace

import pytest
from scipy import stats

from selectivedp.accounting import (
    Epsilons,
    Mechanism,
    MissRate,
    default_delta,
    epsilon,
    epsilons,
    epsilons_by_step,
)
from selectivedp.errors import InputError
from selectivedp.records.record import Record
from selectivedp.spans import Span

DELTA = 1e-6
LIGHT = Mechanism("light-noise", "redacted", 0.1, 2.0, 50)
PRIVATE = Mechanism("private", "original", 0.25, 3.3, 60)
RARE = MissRate(0.001, 0.01, 2)


def unit(mentions, value="x"):
    return [Record(value, spans=(Span(0, len(value), "ID"),))] * mentions


def test_detected_counts_only_phases_that_see_originals_and_missed_counts_all():
    found = epsilons([LIGHT, PRIVATE], DELTA)
    assert found.detected == pytest.approx(2.924, abs=0.002)
    assert found.detected_swap == pytest.approx(5.829, abs=0.002)
    assert found.missed == epsilon([LIGHT, PRIVATE], DELTA, swap=True) > 6.5
    assert found.missed_amplified is None


@pytest.mark.parametrize("sees", ["screened", "redacted"])
def test_a_noise_free_step_leaves_missed_secrets_no_guarantee(sees):
    plain = replace(LIGHT, sees=sees, noise_multiplier=0)
    assert epsilons([plain], DELTA, RARE) == Epsilons(0, 0, None, None)
    both = epsilons([plain, PRIVATE], DELTA, RARE)
    assert (both.detected, both.missed, both.missed_amplified) == (
        epsilon([PRIVATE], DELTA),
        None,
        None,
    )


def test_private_training_does_not_undo_earlier_plain_training():
    ledger = [replace(PRIVATE, noise_multiplier=0), LIGHT, PRIVATE]
    assert epsilons(ledger, DELTA, RARE, earlier_phases=1) == Epsilons(None, None, None, None)


def test_amplification_is_applied_once_to_the_whole_phase():
    chance = 1 - 0.99**2
    seen = epsilon([LIGHT], DELTA / chance, swap=True)
    found = epsilons([LIGHT], DELTA, RARE).missed_amplified
    assert found == pytest.approx(math.log(1 + chance * (math.exp(seen) - 1)))
    redrawn = epsilon([replace(LIGHT, sample_rate=0.1 * chance)], DELTA, swap=True)
    assert found > 3 * redrawn


def test_amplified_phases_share_delta_with_the_rest():
    def split(share):
        seen = epsilon([LIGHT], share * DELTA / RARE.unit_chance, swap=True)
        rest = epsilon([PRIVATE], (1 - share) * DELTA, swap=True)
        return math.log1p(RARE.unit_chance * math.expm1(seen)) + rest

    found = epsilons([LIGHT, PRIVATE], DELTA, RARE)
    best = min(split(share / 20) for share in range(1, 20))
    assert best - 1e-9 <= found.missed_amplified <= best * 1.01
    assert found.detected_swap < found.missed_amplified < found.missed


def test_frequent_misses_and_earlier_training_are_not_amplified():
    certain = epsilons([LIGHT, PRIVATE], DELTA, MissRate(0.5, 1.0, 8))
    assert certain.missed_amplified == certain.missed
    earlier = epsilons([LIGHT, PRIVATE], DELTA, RARE, earlier_phases=1)
    assert earlier.missed_amplified == earlier.missed


def test_the_trace_rises_only_on_originals_and_ends_at_the_reported_figures():
    rows = epsilons_by_step([LIGHT, PRIVATE], DELTA, points=4)
    final = epsilons([LIGHT, PRIVATE], DELTA)
    assert rows[:3] == [(0, 0, 0), (27, 0, 0), (50, 0, 0)]
    assert rows[3][:2] == (55, epsilon([replace(PRIVATE, steps=5)], DELTA))
    assert rows[-1] == (110, final.detected, final.detected_swap)


def test_default_delta_falls_past_a_hundred_thousand_units():
    deltas = [default_delta(units) for units in (1, 100_000, 100_001, 10**6, 10**6 + 1)]
    assert deltas == [1e-6, 1e-6, 1e-7, 1e-7, 1e-8]


@pytest.mark.parametrize("found", [0, 1, 4, 7, 8, 100])
@pytest.mark.parametrize("rate", [0.001, 0.05, 0.6])
def test_the_mention_bound_allows_for_mentions_that_nobody_counted(found, rate):
    bound = MissRate.stated(rate, [unit(0), unit(found)]).max_mentions
    assert bound >= found
    assert stats.binom.cdf(found, bound + 1, 1 - rate) <= 0.01
    assert bound <= 1 or stats.binom.cdf(found, bound // 2 + 1, 1 - rate) > 0.01


def test_a_miss_rate_shows_neither_values_nor_an_exact_count():
    assert MissRate.stated(0.01, [unit(9, "Ann")]) == MissRate.stated(0.01, [unit(13, "Robert")])


@pytest.mark.parametrize("rate", [0, -0.1, 5, math.nan, "1%"])
def test_an_impossible_miss_rate_is_refused(rate):
    with pytest.raises(InputError, match="miss rate"):
        MissRate.stated(rate, [])
