import json
import math
import random
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from selectivedp.accounting import (
    Mechanism,
    MissRate,
    calibrate_missed,
    calibrate_noise,
    epsilon,
    epsilons,
    light_noise,
)
from selectivedp.cli import app
from selectivedp.errors import InputError

FIRST = Mechanism("noised", "redacted", 0.1, 0, 50)
PRIVATE = Mechanism("private", "original", 0.25, 3.3, 60)


def account(arguments):
    return CliRunner().invoke(app, ["account", *arguments.split()], catch_exceptions=False).stdout


def test_calibrated_noise_meets_the_target_and_wastes_little():
    rng = random.Random(0)
    for _ in range(15):
        target, delta = 10 ** rng.uniform(-2, 1.7), 10 ** rng.uniform(-12, -6)
        rate, steps = min(10 ** rng.uniform(-4, 0.5), 1), int(10 ** rng.uniform(0, 5))
        noise = calibrate_noise(target, delta, rate, steps)
        spent = [
            epsilon([Mechanism("a", "original", rate, noise * scale, steps)], delta)
            for scale in (1, 0.997)
        ]
        assert spent[0] <= target < spent[1]


@pytest.mark.parametrize(
    ("target", "message"),
    [(value, "finite number") for value in (0, -1, math.nan, math.inf, 1e-9, "3")]
    + [(1e9, "too large"), (1e-3, "too small")],
)
def test_an_impossible_epsilon_is_refused(target, message):
    with pytest.raises(InputError, match=message):
        calibrate_noise(target, 1e-9, 1, 10_000)


def test_light_noise_reproduces_the_papers_wikitext_run():
    assert light_noise(512 / 2361, 1000, 1e-6) == pytest.approx(0.9446, rel=0.003)


def test_light_noise_follows_the_token_rate_and_is_never_zero():
    rates = [MissRate(rate, 0.5, 4) for rate in (1e-9, 0.001, 0.01, 0.1)]
    noises = [light_noise(0.2, 100, 1e-6, rate) for rate in rates]
    assert 0 < noises[0] < noises[1] < noises[2] < noises[3]
    assert noises[2] == light_noise(0.2, 100, 1e-6)


@pytest.mark.parametrize("figure", ["missed", "missed_amplified"])
@pytest.mark.parametrize("others", [[], [PRIVATE], [replace(FIRST, noise_multiplier=5), PRIVATE]])
def test_a_target_for_missed_secrets_is_just_met_in_the_report(figure, others):
    rate = MissRate(0.001, 0.01, 4)
    noise = calibrate_missed(7, 1e-6, FIRST, others, miss_rate=rate, amplified=figure != "missed")
    earlier = others[:-1]
    ledger = [*earlier, replace(FIRST, noise_multiplier=noise), *others[-1:]]
    assert 6.97 < getattr(epsilons(ledger, 1e-6, rate, earlier_phases=len(earlier)), figure) <= 7


def test_an_unreachable_target_for_missed_secrets_says_why():
    with pytest.raises(InputError, match=r"alone cost 5\.83"):
        calibrate_missed(5, 1e-6, FIRST, [PRIVATE])
    with pytest.raises(InputError, match="noise-free"):
        calibrate_missed(50, 1e-6, FIRST, [FIRST, PRIVATE])
    with pytest.raises(InputError, match="miss rate"):
        calibrate_missed(8, 1e-6, FIRST, [PRIVATE], amplified=True)


def test_account_prints_both_figures():
    run = "--sample-rate 1 --noise 5 --steps 10 --delta 1e-5"
    expected = {"epsilon": 2.594, "epsilon_swap": 5.759}
    assert json.loads(account(f"{run} --json")) == pytest.approx(expected, abs=1e-3)
    assert [line.split()[1] for line in account(run).splitlines()] == ["5.76", "2.595", "1e-05"]


def test_account_prints_the_noise_that_it_verified():
    run = "--sample-rate 0.02 --steps 500"
    noise = account(f"{run} --epsilon 2").split()[2]
    assert 1.99 < json.loads(account(f"{run} --noise {noise} --json"))["epsilon"] <= 2


@pytest.mark.parametrize(
    "options",
    ["", "--noise 1 --epsilon 1", "--noise 0", "--noise -1", "--noise nan", "--noise 1 --delta 1"],
)
def test_account_refuses_what_has_no_epsilon(options):
    with pytest.raises(InputError):
        account(f"--sample-rate 0.1 --steps 10 --json {options}")
