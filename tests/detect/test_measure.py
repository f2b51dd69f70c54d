import json
import re

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

from selectivedp.accounting import Ledger, Mechanism, MissRate, light_noise
from selectivedp.cli import app
from selectivedp.detect.measure import (
    Cluster,
    LabelScore,
    measure_detector,
    rate_bound,
    score_spans,
)
from selectivedp.errors import InputError
from selectivedp.records.record import Record
from selectivedp.report import PrivacyReport
from selectivedp.spans import Span


def marked(text, unit=None):
    """A record from text in which [LABEL:value] is a span."""
    plain, spans = "", []
    for before, label, value in re.findall(r"([^[]*)(?:\[(\w+):([^]]*)\])?", text):
        plain += before + value
        if label:
            spans.append(Span(len(plain) - len(value), len(plain), label))
    return Record(plain, unit, tuple(spans))


def test_a_secret_is_missed_if_any_letter_or_digit_stays_visible():
    truth = marked("I am [NAME:Zoë Li], call [PHONE:555-0100] or [NAME:李明] [NAME:--]")
    found = marked("I [X:am Zoë] L[X:i], call [X:555]-[X:0100] or [X:李明] --")
    score = score_spans([truth], [found])
    assert score.labels == {"NAME": LabelScore(2, 1), "PHONE": LabelScore(1, 0)}
    assert score.mention_miss_rate == 1 / 3
    assert score.over_masking == len("am") / len("Iamcallor")
    tokens = ["I", "am", "Zoë", "Li", ",", "call", "555", "-", "010", "0", "or", "李明", "-", "-"]
    assert score.token_miss_rate == 2 / len(tokens)


def test_the_detector_is_not_given_the_answers():
    sample = [marked("[NAME:Ann] has order [ID:4711]")] * 3
    score = measure_detector(sample, "digits")
    assert (score.labels["NAME"].recall, score.labels["ID"].recall) == (0, 1)
    nothing = measure_detector(sample, "supplied")
    assert (nothing.mention_miss_rate, nothing.mention_miss_bound) == (1, 1)


def test_records_of_one_unit_count_as_one_observation():
    apart = [marked("order [ID:1]") for _ in range(100)]
    together = [marked("order [ID:1]", unit=str(index % 10)) for index in range(100)]
    assert score_spans(apart, apart).mention_miss_bound == pytest.approx(1 - 0.05 ** (1 / 100))
    score = score_spans(together, together)
    assert score.mention_miss_bound == pytest.approx(1 - 0.05 ** (1 / 10))
    assert (score.units, score.max_mentions) == (10, 10)


@pytest.mark.parametrize(("missed", "total"), [(0, 1), (0, 30), (3, 30), (29, 30), (7, 1000)])
def test_single_mentions_get_the_exact_binomial_bound(missed, total):
    clusters = [Cluster(index < missed, 1, 1) for index in range(total)]
    exact = stats.binomtest(missed, total, alternative="less").proportion_ci(0.9).high
    assert rate_bound(clusters, 0.9) == pytest.approx(exact)


SIZES = {
    "equal": lambda rng, n: np.full(n, 8),
    "uneven": lambda rng, n: rng.lognormal(1, 1, n).astype(int).clip(0, 60),
}
MISSES = {
    "independent": lambda rng, sizes, rate: rng.binomial(sizes, rate),
    "whole units": lambda rng, sizes, rate: sizes * (rng.random(len(sizes)) < rate),
    "large units": lambda rng, sizes, rate: sizes * (rng.random(len(sizes)) < rate * sizes / 8),
}


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("misses", MISSES)
@pytest.mark.parametrize(("units", "rate"), [(30, 0.02), (30, 0.1), (200, 0.005), (200, 0.1)])
def test_the_bounds_cover_the_true_rates_as_often_as_they_claim(sizes, misses, units, rate):
    rng, trials = np.random.default_rng(0), 300
    mentions = SIZES[sizes](rng, 300_000)
    missed = MISSES[misses](rng, mentions, rate)
    tokens = 3 * mentions + rng.integers(5, 200, len(mentions))
    picks = rng.integers(len(mentions), size=(trials, units))
    too_few = stats.binom.ppf(0.001, trials, 0.95)

    for population in ([missed, mentions, mentions], [3 * missed, 3 * mentions, tokens]):
        truth = population[0].sum() / population[2].sum()
        samples = np.stack(population, axis=1)[picks].tolist()
        bounds = np.array([rate_bound(list(map(Cluster._make, rows)), 0.95) for rows in samples])
        assert (bounds >= truth).sum() >= too_few
        if (units, rate) == (200, 0.1):  # and not by being useless
            assert np.median(bounds) < 3 * truth

    if misses != "independent":  # a bound that takes mentions for independent falls short
        seen, total = missed[picks].sum(1), mentions[picks].sum(1)
        naive = stats.beta.ppf(0.95, seen + 1, total - seen)
        assert (naive >= missed.sum() / mentions.sum()).sum() < too_few


def test_an_unusable_sample_is_refused_before_detection():
    with pytest.raises(InputError, match="marks no secrets"):
        measure_detector([marked("hello")], "no such detector")
    with pytest.raises(InputError, match="not the same texts"):
        score_spans([marked("[ID:1]")], [marked("[ID:2]")])
    with pytest.raises(InputError, match="confidence"):
        measure_detector([marked("[ID:1]")], "digits", confidence=95)


def test_a_labelled_sample_leads_to_a_sigma_and_missed_amplified(tmp_path):
    sample = [marked("my order is [ID:4711]")] * 495 + [marked("I am [NAME:Quenby]")] * 5
    score = measure_detector(sample, "digits")
    rate = MissRate.measured(score, [[marked("order [ID:1]")]] * 1000)
    noise = light_noise(0.02, 50, 1e-6, rate)
    PrivacyReport.from_ledger(
        Ledger([Mechanism("light-noise", "redacted", 0.02, noise, 50)]),
        delta=1e-6,
        units=1000,
        method="jft",
        detector="digits",
        replacement="masks",
        noise_source="aes-256-ctr",
        base_model=None,
        miss_rate=rate,
        detector_score=score,
    ).save(tmp_path)

    saved = json.loads((tmp_path / "privacy.json").read_text())
    assert saved["miss_rate"]["mention_rate"] == pytest.approx(stats.beta.ppf(0.95, 6, 495))
    assert saved["miss_rate"]["sample_units"] == 500
    assert noise < light_noise(0.02, 50, 1e-6)
    assert 0 < saved["epsilon"]["missed_amplified"] < saved["epsilon"]["missed"]
    assert PrivacyReport.load(tmp_path).detector_score == score
    assert not any("Quenby" in file.read_text() for file in tmp_path.iterdir())


def test_the_command_reports_a_labelled_file(tmp_path):
    record = marked("[NAME:Quenby] has order [ID:4711]")
    row = {"text": record.text, "spans": [span._asdict() for span in record.spans]}
    (tmp_path / "sample.jsonl").write_text((json.dumps(row) + "\n") * 20)
    command = ["measure", str(tmp_path / "sample.jsonl"), "--detector", "digits"]

    score = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert score["labels"]["NAME"] == {"mentions": 20, "missed": 20, "recall": 0}
    assert score["mention_miss_rate"] == 0.5 < score["mention_miss_bound"]
    text = CliRunner().invoke(app, command).stdout
    assert "20 of 40" in text
    assert "Quenby" not in text
