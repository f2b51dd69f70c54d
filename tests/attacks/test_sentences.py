"""Ordinary sentences as canaries."""

import hashlib
import json
import math
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from scipy import stats

from selectivedp import JFTTrainer
from selectivedp.accounting import Epsilons
from selectivedp.attacks import Exposure, Scorer, audit_model, plant_canaries, rank_canaries
from selectivedp.attacks.canaries import SENTENCES, SHAPES
from selectivedp.attacks.canary_results import summarise_canaries
from selectivedp.attacks.exposure import advantage
from selectivedp.attacks.findings import on_sentences
from selectivedp.attacks.scoring import Answer
from selectivedp.models import load_model
from selectivedp.records import Record
from selectivedp.report.html import write_report


def sentences(units=200, seed=0, **options):
    _, canaries = plant_canaries([()] * units, seed=seed, **options)
    return [canary for canary in canaries if canary.is_ordinary]


def ranked(rng, true_advantage, candidates=1024):
    """Simulated ranks of the default number of sentences, among decoys that they share."""
    shift = math.sqrt(2) * stats.norm.ppf((1 + true_advantage) / 2)
    decoys = np.sort(rng.normal(size=candidates - 1))
    ranks = candidates - np.searchsorted(decoys, rng.normal(shift, size=len(PLANTED)))
    return [Exposure(c, rank, candidates, 0) for c, rank in zip(PLANTED, ranks, strict=True)]


PLANTED = sentences()


def test_each_sentence_is_a_unit_of_its_own_with_no_span():
    units, _ = plant_canaries([()] * 200, seed=0)
    counts = Counter(record for unit in units for record in unit)
    assert [counts[Record(canary.secret)] for canary in PLANTED] == [1] * 100
    assert len(sentences(199)) == 4


@pytest.mark.parametrize(
    "options",
    [{"layout": 1}, {"count": 3}, {"copies": [1]}, {"shapes": ["name"]}, {"detected": [False]}],
)
def test_the_released_layout_and_particular_requests_get_sentences_only_by_asking(options):
    assert sentences(**options) == []
    assert len(sentences(sentences=5, **options)) == 5


@pytest.mark.parametrize(
    ("options", "digest"),
    [
        ({"shapes": SHAPES[:5], "detected": (False,), "count": 100}, "f2721253f103"),
        ({"layout": 1}, "86be63d38db6"),
    ],
)
def test_a_seed_gives_the_canaries_that_it_gave_when_released(options, digest):
    _, canaries = plant_canaries([], seed=0, **options)
    text = "\n".join(canary.record().text for canary in canaries)
    assert hashlib.sha256(text.encode()).hexdigest()[:12] == digest


def test_the_grammar_holds_no_name_or_number():
    words = {word for slot in SENTENCES.slots for phrase in slot for word in phrase.split()}
    assert all(word.isalpha() and word.islower() for word in words - {"I"})
    assert words.isdisjoint(["one", "two", "three", "four", "five", "ten", "hundred"])


def test_planted_sentences_share_few_runs_of_three_words():
    texts = [canary.secret.split() for canary in PLANTED]
    runs = Counter(run for words in texts for run in zip(words, words[1:], words[2:], strict=False))
    assert sum(count == 1 for count in runs.values()) > 0.8 * runs.total()


@pytest.mark.parametrize("in_chat", [False, True])
def test_a_model_that_saw_other_sentences_ranks_the_planted_ones_uniformly(in_chat):
    model, tokenizer = tiny.gpt2(len(tiny.tokenizer())), tiny.tokenizer()
    others = [canary.record() for canary in sentences(seed=1, in_chat=in_chat)]
    options = {"method": "none", "max_steps": 10, "learning_rate": 1e-2, "progress": False}
    trained = JFTTrainer(model, others, tokenizer=tokenizer, **options).train().model
    ranks = rank_canaries(Scorer(trained, tokenizer), sentences(in_chat=in_chat), candidates=512)
    assert stats.kstest([each.share_beaten for each in ranks], "uniform").pvalue > 0.001


def test_the_reference_uncovers_a_fall_in_loss_that_natural_differences_hide():
    planted = {canary.secret for canary in PLANTED}

    def scorer(share_left):
        def answer(questions):
            [(_, texts)] = questions
            losses = [len(text) * (share_left if text in planted else 1) for text in texts]
            return [Answer(-np.array(losses, float), None)]

        return SimpleNamespace(answer=answer)

    alone = rank_canaries(scorer(0.99), PLANTED)
    assert np.mean([each.share_beaten for each in alone]) < 0.6
    assert {each.rank for each in rank_canaries(scorer(0.99), PLANTED, reference=scorer(1))} == {1}


@pytest.mark.parametrize("candidates", [64, 1024])
def test_both_ends_hold_although_the_decoys_are_shared(candidates):
    rng = np.random.default_rng(0)
    clean, leaky = (
        [advantage(ranked(rng, true, candidates), 0.01, shared_decoys=True) for _ in range(500)]
        for true in (0, 0.35)
    )
    assert sum(each.low > 0 for each in clean) <= 10  # 5 are expected of an exact 99% bound
    assert sum(each.high < 0.35 for each in leaky) <= 10


def test_a_trace_that_is_shown_passes_and_is_reported():
    rng = np.random.default_rng(0)
    results = [summarise_canaries(ranked(rng, 0.1), 1024, None, 0.01).sentences for _ in range(100)]
    findings = [on_sentences(result, 0.0) for result in results]
    assert ["trace" in each.text for each in findings] == [r.advantage.low > 0 for r in results]
    assert any(outcome == "pass" and "trace" in text for outcome, text in findings)
    assert "leak" not in {finding.outcome for finding in findings}


@pytest.fixture(scope="module")
def audit_of_memorised(study):
    """A function from a guarantee's `missed` to the audit of a model that learned the sentences."""
    planted = PLANTED[:20]
    options = {"method": "none", "max_steps": 30, "learning_rate": 1e-2, "progress": False}
    trained = JFTTrainer(study.folder / "base", [c.record() for c in planted], **options).train()

    def audit(missed):
        return audit_model(
            trained.model,
            trained.tokenizer,
            members=[],
            non_members=[],
            reference=load_model(study.folder / "base")[0],
            canaries=planted,
            privacy=replace(trained.privacy, epsilon=Epsilons(0.05, 0.1, missed, None)),
            candidates=128,
        )

    return audit


@pytest.mark.parametrize(
    ("missed", "basis"), [(None, "No guarantee covers"), (9.0, "Beyond the epsilon of 9")]
)
def test_memorised_sentences_are_a_leak_and_every_output_says_what_is_not_proved(
    audit_of_memorised, missed, basis, tmp_path
):
    audit = audit_of_memorised(missed)
    page = write_report(tmp_path, None, audit).read_text()
    stored = (tmp_path / "audit.json").read_text()
    figures = json.loads(stored)["canaries"]["sentences"]
    assert audit.verdict == figures["outcome"] == "leak" and figures["auc"] > 0.85
    assert figures["guaranteed_epsilon"] == missed and audit.canaries.epsilon == []
    for output in (" ".join(str(audit).split()), page, stored):
        assert basis in output and "measured, not proved" in output
        assert not any(canary.secret in output for canary in PLANTED)
