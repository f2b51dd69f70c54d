"""The default first phase: the model learns a unit only from the teacher that never saw it."""

import random
import signal

import pytest
import tiny
import torch
from sklearn.metrics import roc_auc_score

from selectivedp import InputError
from selectivedp.attacks import Scorer
from selectivedp.engine import Engine
from selectivedp.models import model_ledger
from selectivedp.options import Options
from selectivedp.recipes import Phase, Recipe, Teachers, for_epsilon
from selectivedp.records import Record
from selectivedp.training import Claim, make_plan
from selectivedp.training.preparation import prepare
from selectivedp.views import PublicModel, Screened

WORDS = "we like the old red small house garden water music people time world money".split()  # noqa: SIM905
FIRST_PHASE = {"method": "redacted", "replacement": "fakes", "max_steps": 6, "batch_size": 4}


@pytest.fixture(autouse=True)
def no_screen(monkeypatch):
    """All text reads as ordinary language."""
    monkeypatch.setattr(PublicModel, "screen", lambda self, units: iter(units))


def sentences(count, seed=0):
    stream = random.Random(seed)
    return [" ".join(stream.choices(WORDS, k=8)) for _ in range(count)]


def weights(result):
    return torch.nn.utils.parameters_to_vector(result.model.parameters())


def test_sentences_that_direct_training_memorises_are_not_memorised(make_trainer):
    """Held-out sentences have the same words in another order, as any model learns those."""
    stream, vocabulary = random.Random(0), tiny.tokenizer().get_vocab()
    words = sorted(name[1:] for name in vocabulary if name[0] == "\u0120" and name[1:].isalpha())[
        :300
    ]
    used = stream.choices(words, k=600)
    planted, held_out = (
        ["so " + " ".join(order[start::100]) for start in range(100)]
        for order in (used, stream.sample(used, 600))
    )

    def attack(**options):
        model = tiny.gpt2(len(tiny.tokenizer()), n_embd=64, n_layer=1)
        schedule = {"max_steps": None, "num_train_epochs": 15, "learning_rate": 1e-2}
        options |= FIRST_PHASE | schedule | {"batch_size": 50}
        trained = make_trainer(planted, model, **options).train().model
        scores = Scorer(trained, tiny.tokenizer()).read(list(map(Record, planted + held_out)))
        per_token = [each.log_prob.mean() for each in scores]
        return roc_auc_score([1] * 100 + [0] * 100, per_token), sum(per_token[100:]) / 100

    direct, _ = attack(first_phase="screened", pretrained_share=0)
    cross_fitted, held_out_log_prob = attack()
    assert direct > 0.9
    assert cross_fitted < 0.58
    assert held_out_log_prob > -5.5  # an untrained model's is -6.9


def test_each_unit_is_predicted_by_the_teacher_that_did_not_train_on_it(make_trainer, monkeypatch):
    trained_on, predicted = {}, {}
    gradient, taught_gradient = Engine.gradient, Engine.taught_gradient

    def texts(examples):
        return {tuple(example["input_ids"]) for example in examples}

    def spy(self, units, *rest):
        trained_on.setdefault(self.model, set()).update(*map(texts, units))
        return gradient(self, units, *rest)

    def taught_spy(self, lessons, divisor):
        for teacher, examples in lessons.items():
            predicted.setdefault(teacher.model, set()).update(texts(examples))
        return taught_gradient(self, lessons, divisor)

    monkeypatch.setattr(Engine, "gradient", spy)
    monkeypatch.setattr(Engine, "taught_gradient", taught_spy)
    rows = [{"text": word, "user": number // 2} for number, word in enumerate(WORDS[:12])]
    trainer = make_trainer(rows, unit_column="user", **FIRST_PHASE)
    result = trainer.train()

    first, second = trained_on
    assert trainer.model not in trained_on
    assert (predicted[first], predicted[second]) == (trained_on[second], trained_on[first])
    assert not trained_on[first] & trained_on[second]
    users = {WORDS.index(tiny.tokenizer().decode(ids[1:-1])) // 2 for ids in trained_on[first]}
    assert (len(users), len(trained_on[first]), len(trained_on[second])) == (3, 6, 6)
    assert [(phase.name, phase.steps) for phase in result.privacy.phases] == [("cross-fitted", 3)]
    assert result.privacy.epsilon.missed is None
    assert "measured and not proved" in " ".join(str(result.privacy).split())


def test_a_report_says_when_text_was_learned_directly(make_trainer):
    report = make_trainer(first_phase="screened", **FIRST_PHASE).train().privacy
    assert "learned screened text directly (screened)" in " ".join(str(report).split())
    assert "teacher" not in str(report)


@pytest.mark.parametrize("nth", [2, 5, 8], ids=["first teacher", "second teacher", "model"])
def test_an_interrupted_run_resumes_and_leaves_no_teacher(make_trainer, tmp_path, monkeypatch, nth):
    whole, calls, real = (
        weights(make_trainer(sentences(24), **FIRST_PHASE).train()),
        [],
        Engine._sums,
    )

    def interrupted(self, *args, **options):
        calls.append(None)
        if len(calls) == nth:
            signal.raise_signal(signal.SIGINT)
        return real(self, *args, **options)

    monkeypatch.setattr(Engine, "_sums", interrupted)
    trainer = make_trainer(sentences(24), output_dir=tmp_path, **FIRST_PHASE)
    before = weights(trainer)
    with pytest.raises(KeyboardInterrupt):
        trainer.train()
    if nth <= 6:  # the user's model never holds a teacher's weights
        assert torch.equal(weights(trainer), before)
        assert not model_ledger(trainer.model).entries
    with pytest.raises(InputError, match="unfinished run"):
        make_trainer(sentences(24), output_dir=tmp_path, **FIRST_PHASE).train()
    with pytest.raises(InputError, match="seed"):
        make_trainer(sentences(24), output_dir=tmp_path, seed=1, **FIRST_PHASE).train(True)

    resumed = make_trainer(sentences(24), output_dir=tmp_path, **FIRST_PHASE).train(True)
    assert len(calls) == 3 + 3 + 6
    assert torch.equal(weights(resumed), whole)
    assert [path.name for path in tmp_path.rglob("*.safetensors")] == ["model.safetensors"]


def test_with_an_adapter_a_teacher_is_an_adapter(make_trainer):
    trainer = make_trainer(sentences(8), lora_rank=2, **FIRST_PHASE)
    shared = set(trainer.model.parameters())
    for teacher in prepare(trainer._job, Claim()).batches[0].teachers:
        own = [name for name, weight in teacher.named_parameters() if weight not in shared]
        assert own
        assert all("lora_" in name for name in own)


def test_a_large_model_is_taught_by_adapters_on_one_frozen_copy(make_trainer, monkeypatch):
    monkeypatch.setattr("selectivedp.models.facts.LARGE_MODEL", 1)
    trainer = make_trainer(sentences(24), full_finetuning=True, **FIRST_PHASE)
    first, second = prepare(trainer._job, Claim()).batches[0].teachers
    shared = set(first.parameters()) & set(second.parameters())
    assert all(("lora_" in name) != (weight in shared) for name, weight in first.named_parameters())
    assert not shared & set(trainer.model.parameters())

    before = trainer.evaluate(sentences(9, seed=1))["perplexity"]
    trainer.train()
    assert trainer.evaluate(sentences(9, seed=1))["perplexity"] < before


def test_a_single_unit_teaches_nothing(make_trainer):
    first, second = (make_trainer([text], **FIRST_PHASE) for text in sentences(2))
    assert torch.allclose(weights(first.train()), weights(second.train()), atol=2e-3)


def test_teachers_and_the_relaxed_screen_are_refused_under_noise(make_trainer):
    taught = Phase("mine", Screened(), for_epsilon, teachers=Teachers())
    with pytest.raises(InputError, match="teachers"):
        make_plan(Options.of({"method": Recipe("mine", lambda *_: [taught])}), 100)
    counted = Phase("mine", Screened(relaxed=True), for_epsilon)
    with pytest.raises(InputError, match="across units"):
        make_trainer(method=Recipe("mine", lambda *_: [counted])).train()
