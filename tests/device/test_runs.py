"""Whole runs on the device: each method and task, the screen, an audit, saving and resuming."""

import signal

import pytest
import tiny
import torch
from fake_cuda import HAS_GPU
from transformers import AutoModelForCausalLM, BertConfig, BertForTokenClassification

from selectivedp import PrivacyReport, RecurrentLM
from selectivedp.attacks import Scorer
from selectivedp.detect.ner import TokenClassifier
from selectivedp.engine import Engine
from selectivedp.records import Record
from selectivedp.simulate import support_chats
from selectivedp.views import PublicModel

TEXTS = ["Thank you for your help.", "my wife left me last year", "It was harbor pencil day. " * 9]
RUNS = {
    **{method: {"method": method} for method in ("jft", "crt", "dpsgd", "redacted", "none")},
    "screened": {"first_phase": "screened"},
    "missed_epsilon": {"missed_epsilon": 300, "secure_noise": True},
    "lora": {"lora_rank": 2, "gradient_checkpointing": HAS_GPU},
    "float32": {"bf16": False, "replacement": "fakes"},
}


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.parameters()).cpu()


@pytest.mark.parametrize("name", RUNS)
def test_each_method_learns_and_saves_what_it_trained(make_trainer, device, tmp_path, name):
    trainer = make_trainer(output_dir=tmp_path, learning_rate=3e-3, epsilon=50, **RUNS[name])
    assert trainer.model.device.type == device.type
    unseen = [chat["text"][:30] for chat in support_chats(3, seed=1)]
    before = trainer.evaluate(unseen)["perplexity"]
    result = trainer.train()
    assert trainer.evaluate(unseen)["perplexity"] < before
    saved = AutoModelForCausalLM.from_pretrained(tmp_path)
    assert torch.equal(weights(saved), weights(result.model))
    is_philox = device.type == "cuda" and name != "missed_epsilon"
    assert (PrivacyReport.load(tmp_path).noise_source == "philox") == is_philox


@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize("state", ["free", "noised"])
def test_a_recurrent_model_trains_and_saves(make_trainer, tokenizer, tmp_path, state):
    model = RecurrentLM.new("lstm", len(tokenizer), hidden_size=16)
    options = {"method": "selective-dpsgd", "state": state, "replacement": "fakes"}
    before = weights(model)
    make_trainer(model, output_dir=tmp_path, **options).train()
    assert not torch.equal(weights(model), before)
    assert torch.equal(weights(RecurrentLM.from_pretrained(tmp_path)), weights(model))


@pytest.mark.parametrize(("family", "task"), [("bert", "classification"), ("t5", "seq2seq")])
def test_the_other_tasks_train_and_save(make_trainer, tokenizer, tmp_path, family, task):
    model = tiny.stock(family, task, len(tokenizer), num_labels=2)
    rows = [{"text": "ok" * n, "label": n % 2, "target": "yes"} for n in range(1, 9)]
    before = weights(model)
    make_trainer(model, rows, output_dir=tmp_path, replacement="fakes").train()
    assert not torch.equal(weights(model), before)
    assert torch.equal(weights(type(model).from_pretrained(tmp_path)), weights(model))


def test_an_adapter_on_a_bfloat16_model_trains_and_saves(make_trainer, new_model, tmp_path):
    model = new_model().bfloat16()
    trainer = make_trainer(model, lora_rank=2, method="dpsgd", output_dir=tmp_path, epsilon=50)
    assert trainer.dry_run().peak_memory > 0
    merged = trainer.train().model
    assert model.get_input_embeddings().weight.dtype == torch.bfloat16
    assert torch.equal(weights(AutoModelForCausalLM.from_pretrained(tmp_path)), weights(merged))


def test_steps_without_noise_end_where_they_do_on_a_cpu(make_trainer, new_model):
    options = {"method": "none", "bf16": False, "optim": "sgd", "learning_rate": 1e-3}
    on_device, on_cpu = (
        weights(make_trainer(use_cpu=use_cpu, **options).train().model) - weights(new_model())
        for use_cpu in (False, True)
    )
    assert (on_device - on_cpu).norm() < 1e-3 * on_cpu.norm()


@pytest.mark.parametrize("nth", [2, 3, 6], ids=["a teacher", "first phase", "second phase"])
def test_an_interrupted_run_resumes(make_trainer, tmp_path, monkeypatch, nth):
    options = {"replacement": "fakes", "optim": "sgd", "learning_rate": (1e-3, 1e-9)}
    whole = make_trainer(**options).train()
    calls, real = [], Engine._summed

    def summed(self, *args):
        calls.append(None)
        if len(calls) == nth:
            signal.raise_signal(signal.SIGINT)
        return real(self, *args)

    monkeypatch.setattr(Engine, "_summed", summed)
    with pytest.raises(KeyboardInterrupt):
        make_trainer(output_dir=tmp_path, **options).train()
    resumed = make_trainer(output_dir=tmp_path, **options).train(resume_from_checkpoint=True)
    assert (resumed.lost_steps, resumed.privacy.phases) == (0, whole.privacy.phases)
    torch.testing.assert_close(weights(resumed.model), weights(whole.model), atol=1e-5, rtol=0)


def test_an_audit_finds_what_ordinary_training_memorised(make_trainer):
    # A CPU has time for one epoch, which may be too few to memorise.
    epochs, verdicts = (30, {"leak"}) if HAS_GPU else (1, {"leak", "inconclusive"})
    options = {"method": "none", "audit": True, "holdout": 0.25, "detector": "digits"}
    schedule = {"max_steps": None, "num_train_epochs": epochs, "learning_rate": 5e-3}
    assert make_trainer(**options, **schedule).train().audit.verdict in verdicts


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 0.05)])
def test_the_attacks_scores_are_those_of_a_cpu(new_model, tokenizer, device, bf16, tolerance):
    records = list(map(Record, TEXTS))
    expected = Scorer(new_model(), tokenizer, bf16=False).read(records)
    found = Scorer(new_model().to(device), tokenizer, bf16=bf16).read(records)
    for own, other in zip(found, expected, strict=True):
        assert own.log_prob == pytest.approx(other.log_prob, abs=tolerance)


def test_no_unit_affects_how_another_is_screened(new_model, tokenizer):
    model = new_model(initializer_range=0.1)
    screen, units = PublicModel(model, tokenizer), [[Record(text)] for text in ["I a", *TEXTS]]
    together = list(screen.screen(units))
    assert together == [screened for unit in units for screened in screen.screen([unit])]
    assert any(record.spans for [record] in together)


def test_no_text_affects_the_entities_of_another(tokenizer, tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    config = BertConfig(
        vocab_size=len(tokenizer), num_hidden_layers=1, id2label={0: "O", 1: "PER"}, **sizes
    )
    BertForTokenClassification(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    model = TokenClassifier(str(tmp_path))
    together = model.entities(TEXTS)
    assert together == [model.entities([text])[0] for text in TEXTS]
    assert all(together)
