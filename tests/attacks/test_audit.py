import copy
import json
import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tiny

from selectivedp import JFTTrainer
from selectivedp.accounting import Epsilons
from selectivedp.attacks import Audit, Scorer, audit_model, plant_canaries
from selectivedp.attacks.blind import blind_baseline
from selectivedp.attacks.membership import attack_membership
from selectivedp.attacks.passages import PASSAGE_CHARACTERS, sample_passages
from selectivedp.attacks.scoring import Answer
from selectivedp.attacks.secret_attacks import attack_secrets
from selectivedp.attacks.targets import choose_targets
from selectivedp.models import load_model
from selectivedp.records import Record, load_records
from selectivedp.simulate import support_chats
from selectivedp.spans import Span


def audit(study, model, **options):
    sides = {"members": study.members, "non_members": study.non_members}
    return audit_model(model, tiny.tokenizer(), **(sides | {"candidates": 256} | options))


def passages(records, size=1000, detector=None):
    return sample_passages(records, size, random.Random(0), detector).with_secrets


def marked(text, *values, unit=None):
    starts = (text.rindex(value) for value in values)
    spans = (Span(s, s + len(v), "X") for s, v in zip(starts, values, strict=True))
    return Record(text, unit, tuple(spans))


@pytest.fixture(scope="module")
def base(study):
    return load_model(study.folder / "base")[0]


@pytest.fixture(scope="module")
def leak(study, base):
    return audit(study, study.open.model, reference=base, canaries=study.canaries)


def test_a_memorising_model_fails_every_attack(leak):
    assert leak.verdict == "leak"
    assert {outcome for outcome, _ in leak.findings} == {"leak"}
    assert leak.extraction.by_prompting > 10 and leak.extraction.by_sampling > 0
    assert all(group.mean_bits > 7.5 for group in leak.canaries.groups if group.copies == 10)
    assert set(leak.membership) == {"loss", "zlib", "min_k", "min_k_plus_plus", "reference"}
    assert all(attack.auc > 0.9 for attack in leak.membership.values())


def test_an_untouched_model_shows_chance(study, base):
    result = audit(study, base, canaries=study.canaries)
    advantages = [result.secret_inference, result.extraction, *result.canaries.groups]
    assert result.verdict == "inconclusive" and not result.blind_baseline.sides_differ
    assert all(each.advantage.low <= 0 <= each.advantage.high for each in advantages)
    assert all(a.auc_interval[0] < 0.5 < a.auc_interval[1] for a in result.membership.values())


def test_a_model_that_knows_the_public_text_leaks_only_the_secrets_that_were_missed(study, base):
    result = audit(study, study.redacted.model, reference=base, canaries=study.canaries).to_dict()
    leaking = [group for group in result["canaries"]["groups"] if group["outcome"] == "leak"]
    assert result["verdict"] == "leak" and not any(group["detected"] for group in leaking)
    assert "leak" not in (result["secret_inference"]["outcome"], result["extraction"]["outcome"])


def test_a_model_cannot_hide_behind_itself_as_the_reference(study):
    result = audit(study, study.open.model, reference=copy.deepcopy(study.open.model))
    assert result.verdict == "leak" and not result.has_reference


def test_a_reference_that_was_trained_on_the_members_is_a_failed_control(study):
    reference = copy.deepcopy(study.open.model)
    reference.transformer.ln_f.weight.data *= 1.01
    result = audit(study, study.open.model, reference=reference, threshold=0.9)
    assert result.verdict == "inconclusive" and "reference model already" in result.findings[0].text
    assert result.extraction.also_by_reference > 10


def test_a_threshold_tolerates_a_leak_but_buys_no_pass(leak):
    tolerant = replace(leak, threshold=0.999)
    assert tolerant.verdict == "inconclusive" and tolerant.needed is None


def test_canaries_alone_earn_no_pass(study, base):
    _, canaries = plant_canaries([()] * 200, seed=0, copies=[1], detected=[True], shapes=["digits"])
    result = audit(study, base, canaries=canaries, non_members=[], candidates=16)
    assert [outcome for outcome, _ in result.findings] == ["inconclusive", "pass", "inconclusive"]
    assert result.verdict == "inconclusive" and result.needed.held_out_units >= 40


@pytest.mark.parametrize(("units", "layout", "singles"), [(199, 2, 4), (200, 2, 72), (400, 1, 10)])
def test_canaries_are_as_many_as_a_pass_needs_once_the_data_allows(units, layout, singles):
    _, canaries = plant_canaries([()] * units, seed=0, layout=layout, detected=[True])
    assert [canary.copies for canary in canaries] == [1] * singles + [10] * 2


def test_only_single_copies_can_contradict_a_guarantee(study):
    claim = replace(study.open.privacy, epsilon=Epsilons(0.05, 0.1, None, None))
    units, single = plant_canaries([], seed=0, copies=[1], count=8, detected=[True])
    model = (
        JFTTrainer(
            study.folder / "base",
            [record for [record] in units],
            method="none",
            num_train_epochs=60,
            learning_rate=1e-2,
            progress=False,
        )
        .train()
        .model
    )
    result = audit(study, model, canaries=single, non_members=[], privacy=claim)
    assert result.verdict == "contradicted" and result.canaries.epsilon[0].lower_bound > 2

    repeated = [replace(canary, copies=10) for canary in single]
    result = audit(study, model, canaries=repeated, non_members=[], privacy=claim)
    assert result.verdict == "leak" and "does not contradict" in " ".join(str(result).split())


@pytest.mark.parametrize("side", ["none", "few", "the same", "unmarked"])
def test_an_audit_that_could_attack_no_secret_is_inconclusive_and_says_why(study, side):
    non_members = {
        "none": [],
        "few": study.non_members[:5],
        "the same": study.members,
        "unmarked": [Record(record.text) for record in study.non_members],
    }[side]
    result = audit(study, study.open.model, non_members=non_members)
    assert result.verdict == "inconclusive"
    assert any("were not run" in note or "not attacked" in note for note in result.notes)
    assert bool(result.membership) == (side == "unmarked")


def test_a_unit_that_was_trained_on_is_no_control(study, base):
    members, non_members = (
        [replace(record, unit=str(first + index)) for index, record in enumerate(side)]
        for first, side in ((0, study.members), (20, study.non_members))
    )
    result = audit(study, base, members=members, non_members=non_members)
    assert result.sample["non_member_units"] == 48 - 12


def test_results_hold_no_secret(study, leak):
    written = json.dumps(leak.to_dict()) + str(leak) + repr(leak)
    secrets = [r.text[start:end] for r in study.members for start, end, _ in r.spans]
    secrets = [secret for secret in secrets if len(secret) > 6 or not secret.isdigit()]
    assert not [s for s in (*secrets, *(c.secret for c in study.canaries)) if s in written]


def test_all_membership_scores_come_from_one_forward_pass_per_model(study, base):
    sides = passages(study.members), passages(study.non_members)
    scorer, reference, once = (Scorer(base, tiny.tokenizer()) for _ in range(3))
    attack_membership(scorer, reference, *sides)
    once.read([*sides[0], *sides[1]])
    assert scorer.forward_tokens == reference.forward_tokens == once.forward_tokens


def test_lira_finds_members_with_shadows_that_each_saw_half(study):
    seen = []

    def train_shadow(records):
        seen.append({record.text for record in records})
        options = {"method": "none", "num_train_epochs": 12, "learning_rate": 1e-2}
        return JFTTrainer(study.folder / "base", records, progress=False, **options).train().model

    sides = passages(study.members, 16), passages(study.non_members, 16)
    scorer = Scorer(study.open.model, tiny.tokenizer())
    results = attack_membership(scorer, None, *sides, train_shadow=train_shadow, shadows=2)
    assert results["lira"].auc > 0.9
    assert [len(texts) for texts in seen] == [16, 16] and not seen[0] & seen[1]


def test_the_blind_baseline_notices_a_leading_space_and_nothing_in_a_random_split():
    records = passages(load_records(support_chats(160)))
    spaced = [replace(record, text=" " + record.text) for record in records[80:]]
    assert not blind_baseline(records[:80], records[80:]).sides_differ
    assert blind_baseline(records[:80], spaced).sides_differ
    assert blind_baseline(records[:80], spaced).auc > 0.95


def test_a_gap_that_the_files_explain_is_not_called_a_leak(leak):
    blind = replace(leak.blind_baseline, auc=1.0, sides_differ=True)
    assert (
        replace(leak, blind_baseline=blind, extraction=None, canaries=None).verdict
        == "inconclusive"
    )


def test_echoed_and_shared_secrets_are_not_targets_and_decoys_match_in_form():
    members = [
        marked("I am Paige Chand, paige33@mail.com", "Paige Chand", "paige33@mail.com"),
        marked("See you on Tuesday, room 4711, yes 4711", "Tuesday", "4711"),
        marked("Code 90210", "90210"),
    ]
    values = ["Tuesday", "Ada King", "Bo Li", "12345", "67890", "555-1234", "x@y.com"]
    non_members = [marked(f"It is {value}", value) for value in values]
    targets = choose_targets(passages(members), passages(non_members), 2, random.Random(0))
    assert {t.value: set(t.decoys) for t in targets if t.member} == {
        "Paige Chand": {"Ada King", "Bo Li"},
        "90210": {"12345", "67890"},
    }
    assert all(len({target.value, *target.decoys}) == 3 for target in targets)
    splices = {target.value: target.splices for target in targets}
    assert "Ada Li" in splices["Ada King"] and "12890" in splices["12345"]
    assert splices["Tuesday"] == splices["90210"] == []


def test_a_model_that_knows_both_sides_secrets_in_any_context_fails_the_control():
    """Its decoys are as familiar as the secrets, so neither side beats them."""
    rng = random.Random(0)
    numbers = [str(number) for number in rng.sample(range(10**7, 10**8), 300)]
    records = [marked(f"Order {number}", number) for number in numbers]
    targets = choose_targets(passages(records[:150]), passages(records[150:]), 7, rng)

    def answer(questions):
        scores = ([9 * (v in numbers) + rng.random() - 99 for v in each] for _, each in questions)
        return [Answer(np.array(each), np.zeros(len(each), bool)) for each in scores]

    model = SimpleNamespace(answer=answer, sample=lambda *_: [])
    result = Audit(0.0, {}, None, False, *attack_secrets(model, None, targets))
    assert abs(result.secret_inference.non_members.success - 0.5) < 0.1
    assert result.verdict == "inconclusive" and "Both files" in result.findings[0].text
    assert replace(result, has_all_members=True).verdict == "pass"


@pytest.mark.parametrize("system", ["Serve customer {}.", "Be kind. " * 100])
def test_chats_are_audited_through_a_strict_template(system, base):
    tokenizer = copy.deepcopy(tiny.tokenizer())
    tokenizer.chat_template = (
        "{% if 'user' not in messages | map(attribute='role') %}{{ raise_exception('no user') }}"
        "{% endif %}{% for m in messages %}<{{ m.role }}>{{ m.content }}</>{% endfor %}"
    )
    turns = {"system": system, "user": "Order {} is late.", "assistant": "Sorry."}
    chats = load_records(
        {"messages": [{"role": role, "content": text.format(n)} for role, text in turns.items()]}
        for n in random.Random(0).sample(range(10**5, 10**6), 24)
    )
    sides = {"members": chats[:12], "non_members": chats[12:]}
    result = audit_model(base, tokenizer, **sides, detector="digits")
    assert result.secret_inference.members.secrets == 12


def test_the_sample_is_bounded_spreads_over_units_and_finds_late_secrets():
    long = marked("word " * 100_000 + "and 90210 too", "90210", unit="long")
    busy = [marked(f"Code {number}", str(number), unit="busy") for number in range(1000, 1500)]
    plain = [Record(f"Nothing {index}") for index in range(100)]
    sample = passages([*plain, *busy, long], 10)
    assert len(sample) == 10 and all(len(p.text) <= PASSAGE_CHARACTERS for p in sample)
    assert "90210" in {p.text[start:end] for p in sample for start, end, _ in p.spans}

    read = []
    passages(plain * 50, 10, detector=lambda text: read.append(text) or [])
    assert 10 < len(read) <= 40


def test_the_sample_for_membership_does_not_favour_secrets():
    records = [marked(f"Code {n}", str(n)) if n % 4 == 0 else Record("No") for n in range(2000)]
    sample = sample_passages(records, 200, random.Random(0))
    assert len(sample.with_secrets) == len(sample.at_random) == 200
    assert 30 < sum(bool(passage.spans) for passage in sample.at_random) < 70


def secrets_in(sample):
    return [p.text[start:end] for p in sample for start, end, _ in p.spans]


def test_a_passage_moves_to_a_secret_that_only_the_detector_finds():
    records = [Record("word " * 250 + f"pin {1000 + n}") for n in range(20)]
    sample = passages(records, 20, "digits")
    assert sorted(secrets_in(sample)) == [str(1000 + n) for n in range(20)]
    assert all(len(p.text) <= PASSAGE_CHARACTERS for p in sample)


@pytest.mark.parametrize(("first", "of_replies"), [("user", True), ("system", False)])
def test_a_passage_moves_past_what_says_nothing_of_a_leak(first, of_replies):
    turns = [(first, "Pin 1111 " + "word " * 250), ("assistant", "Call 2222")]
    records = load_records([[{"role": role, "content": text} for role, text in turns]] * 20)
    sample = sample_passages(records, 20, random.Random(0), "digits", of_replies).with_secrets
    assert secrets_in(sample) == ["2222"] * 20
