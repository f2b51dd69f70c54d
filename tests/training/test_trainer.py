import json
import math
import subprocess
import sys

import peft
import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from selectivedp import InputError, JFTTrainer, PrivacyReport
from selectivedp.accounting import epsilon
from selectivedp.models import model_ledger
from selectivedp.options import Options
from selectivedp.simulate import support_chats
from selectivedp.training import make_plan


@pytest.mark.parametrize(
    ("options", "phases", "guaranteed"),
    [
        (
            {"first_phase": "light-noise"},
            [("redacted", True), ("original", True)],
            {"detected", "detected_swap", "missed"},
        ),
        (
            {"first_phase": "plain"},
            [("redacted", False), ("original", True)],
            {"detected", "detected_swap"},
        ),
        ({}, [("screened", False), ("original", True)], {"detected", "detected_swap"}),
        ({"method": "dpsgd"}, [("original", True)], {"detected", "detected_swap", "missed"}),
        ({"method": "none"}, [("original", False)], set()),
    ],
)
def test_each_method_is_its_phases(make_trainer, steps, options, phases, guaranteed):
    privacy = make_trainer(**options).train().privacy
    assert [(phase.sees, phase.noise_multiplier > 0) for phase in privacy.phases] == phases
    noised = [step["privacy"] is not None for step in steps]
    by_teachers = [False] * (privacy.phases[0].name == "cross-fitted")  # 2 + 2, in place of 3
    assert noised == by_teachers + [n for _, n in phases for _ in "123"]
    assert {name for name, value in vars(privacy.epsilon).items() if value} == guaranteed
    assert not guaranteed or 2.97 < privacy.epsilon.detected <= 3


def test_crt_alternates_and_spends_epsilon_on_its_private_steps(make_trainer, steps):
    privacy = make_trainer(method="crt").train().privacy
    assert [phase.name for phase in privacy.phases] == ["crt-public", "crt-private"]
    assert [step["privacy"] is not None for step in steps] == [False, True] * 3
    assert 2.97 < epsilon(privacy.phases[1::2], privacy.delta) <= 3
    assert privacy.epsilon.missed is None


def test_redacted_training_never_sees_a_secret(make_trainer, steps):
    data = [{"text": "code QQQQ", "spans": [{"start": 5, "end": 9, "label": "ID"}]}] * 4
    assert make_trainer(data, method="redacted").train().privacy.epsilon.detected_swap == 0
    seen = [example for step in steps for unit in step["units"] for example in unit]
    assert seen
    assert not any("QQQQ" in tiny.tokenizer().decode(example["input_ids"]) for example in seen)


@pytest.mark.parametrize("family", [tiny.gpt2, tiny.llama])
def test_training_lowers_perplexity_as_transformers_measures_it(make_trainer, family, tmp_path):
    held_out = [chat["text"][:150] for chat in support_chats(8, seed=1)]
    trainer = make_trainer(
        support_chats(200),
        family(len(tiny.tokenizer())),
        eval_dataset=held_out,
        max_steps=12,
        batch_size=24,
        learning_rate=0.02,
    )
    result = trainer.train()
    trainer.save_model(tmp_path)
    assert result.metrics["perplexity_after"] < 0.75 * result.metrics["perplexity_before"]
    assert PrivacyReport.load(tmp_path) == result.privacy

    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    end = tokenizer.eos_token
    inputs = [tokenizer(end + text + end, return_tensors="pt").input_ids for text in held_out]
    loss = sum(model(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in inputs)
    expected = math.exp(loss / sum(ids.numel() - 1 for ids in inputs))
    assert result.metrics["perplexity_after"] == pytest.approx(expected, rel=1e-4)


def test_held_out_units_are_not_trained_on(make_trainer, steps):
    data = [{"text": f"u{index % 10} x", "user": index % 10} for index in range(30)]
    result = make_trainer(data, method="none", unit_column="user", holdout=0.3).train()
    trained = {str(unit) for step in steps for unit in step["units"]}
    assert result.privacy.units == len(trained) == 7
    assert result.metrics.keys() == {"perplexity_before", "perplexity_after"}


def test_chats_go_through_the_template_after_replacement(steps):
    tokenizer = tiny.tokenizer.__wrapped__()
    tokenizer.chat_template = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
    messages = [{"role": "user", "content": "pin 1234"}, {"role": "assistant", "content": "ok"}]
    options = {"method": "redacted", "detector": "digits", "replacement": "masks", "max_steps": 1}
    model = tiny.gpt2(len(tokenizer))
    JFTTrainer(
        model, [{"messages": messages}], None, tokenizer, first_phase="plain", **options
    ).train()
    assert (
        tokenizer.decode(steps[0]["units"][0][0]["input_ids"]) == "[user]pin <NUMBER>[assistant]ok"
    )


def test_a_dry_run_predicts_the_guarantee_and_changes_nothing(make_trainer, tmp_path):
    trainer = make_trainer(output_dir=tmp_path / "out")
    before = torch.nn.utils.parameters_to_vector(trainer.model.parameters())
    plan = trainer.dry_run()
    assert torch.equal(before, torch.nn.utils.parameters_to_vector(trainer.model.parameters()))
    assert not (tmp_path / "out").exists()
    assert 0 < plan.masked_share < 0.5
    assert plan.privacy == trainer.train().privacy


def test_defaults_scale_from_hundreds_of_units_to_a_million():
    plans = [make_plan(Options.of({"delta": 1e-7}), n).phases[-1] for n in (200, 10_000, 1_000_000)]
    noise = [plan.mechanism.noise_multiplier / plan.batch_size for plan in plans]
    assert noise == sorted(noise, reverse=True)
    assert [plan.mechanism.steps for plan in plans] == sorted({p.mechanism.steps for p in plans})
    assert all(5 <= plan.mechanism.steps <= 5000 for plan in plans)


def test_a_labelled_sample_leads_to_a_miss_rate_a_sigma_and_a_figure(make_trainer, tmp_path):
    chats = support_chats(90)
    texts = [chat["text"] for chat in chats]
    options = {"detector": "digits", "first_phase": "light-noise"}
    trainer = make_trainer(texts, labelled_sample=chats[:60], **options)
    trainer.train()
    trainer.save_model(tmp_path)
    saved = json.loads((tmp_path / "privacy.json").read_text())
    assert saved["units"] == 30
    assert saved["miss_rate"]["sample_units"] == 60
    assert saved["miss_rate"]["token_rate"] > 0.01  # digits alone miss every name
    assumed = make_trainer(texts[60:], **options).dry_run().privacy.phases[0].noise_multiplier
    assert saved["phases"][0]["noise_multiplier"] > assumed
    assert 0 < saved["epsilon"]["missed_amplified"] <= saved["epsilon"]["missed"]
    assert "labelled sample of 60 units" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("figure", ["missed", "missed_amplified"])
def test_a_target_for_missed_secrets_is_met(make_trainer, figure):
    privacy = make_trainer(**{f"{figure}_epsilon": 8.0}, miss_rate=0.001).train().privacy
    assert 7.9 < getattr(privacy.epsilon, figure) <= 8


def test_an_audit_plants_canaries_and_catches_plain_training(make_trainer, tmp_path):
    model = tiny.gpt2(len(tiny.tokenizer()), n_embd=48)
    options = {"max_steps": None, "num_train_epochs": 25, "learning_rate": 0.01, "batch_size": 16}
    trainer = make_trainer(["Hello."] * 10, model, method="none", audit=True, **options)
    result = trainer.train()
    trainer.save_model(tmp_path)
    assert (result.privacy.units, result.privacy.canary_units > 0) == (10, True)
    assert result.audit.verdict == "leak"
    assert json.loads((tmp_path / "audit.json").read_text())["canaries"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "method must be one of"),
        ({"epsilon": 0}, "epsilon must be"),
        ({"delta": 0.5}, "delta must be below 1/24"),
        ({"batch_size": 2.5}, "batch_size must be a positive whole number"),
        ({"learning_rate": [1e-3] * 5}, "learning_rate has 5 values"),
        ({"max_steps": 0}, "max_steps"),
        ({"max_length": 4096}, "at most 128 tokens"),
        ({"holdout": 0.5, "eval_dataset": ["a"]}, "not both"),
        ({"max_grad_norm": None}, "max_grad_norm"),
        ({"holdout": 1.0}, "hold out"),
        ({"missed_epsilon": 1.0}, "out of reach"),
        ({"missed_amplified_epsilon": 9.0}, "needs labelled_sample or miss_rate"),
        ({"method": "dpsgd", "first_phase": "plain"}, "does not apply"),
        ({"data": ["", " "]}, "no records with text"),
        ({"labelled_sample": ["a"]}, "no detector to measure"),
    ],
)
def test_impossible_options_are_refused_at_once(make_trainer, options, message):
    with pytest.raises(InputError, match=message):
        make_trainer(**options)


def test_saving_overwrites_nothing(make_trainer, tmp_path):
    trainer = make_trainer()
    with pytest.raises(InputError, match=r"call train\(\) first"):
        trainer.save_model(tmp_path)
    trainer.train()
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match="already in use"):
        trainer.save_model(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_importing_and_help_load_no_heavy_library():
    script = "import sys, selectivedp.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "selectivedp.cli.train" in loaded
    assert not {"torch", "transformers", "numpy", "scipy", "spacy", "faker"} & set(loaded)


def test_an_old_guarantee_is_never_saved_with_newer_weights(make_trainer, tmp_path):
    first = make_trainer(method="dpsgd")
    make_trainer(model=first.train().model, method="none").train()
    with pytest.raises(InputError, match="trained since"):
        first.save_model(tmp_path)


def test_an_interrupted_audit_leaves_the_model_saved(make_trainer, tmp_path, monkeypatch):
    def interrupt(*args, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("selectivedp.training.auditing.audit_model", interrupt)
    with pytest.raises(KeyboardInterrupt):
        make_trainer(method="dpsgd", audit=True, output_dir=tmp_path).train()
    assert {"model.safetensors", "privacy.json"} <= {path.name for path in tmp_path.iterdir()}


def test_an_adapter_is_saved_merged_with_its_ledger(make_trainer, tmp_path):
    base = tiny.llama(len(tiny.tokenizer()))
    model = peft.get_peft_model(base, peft.LoraConfig(r=2, target_modules=["v_proj"]))
    trainer = make_trainer(support_chats(4), model, learning_rate=0.1)
    result = trainer.train()
    trainer.save_model(tmp_path)
    saved, ids = AutoModelForCausalLM.from_pretrained(tmp_path), torch.tensor([[5, 6, 7]])
    assert model_ledger(saved).entries == result.privacy.phases
    torch.testing.assert_close(saved(ids).logits, model(ids).logits)


def test_a_line_shared_with_the_labelled_sample_does_not_cost_its_unit(make_trainer):
    rows = [{"body": text, "user": n} for n in range(9) for text in (f"Pin {n}", "Thanks!")]
    pin = [{"start": 4, "end": 5, "label": "ID"}]
    sample = [rows[0] | {"spans": pin}, rows[1] | {"spans": []}]
    options = {"text_column": "body", "unit_column": "user", "detector": "digits"}
    privacy = make_trainer(rows, labelled_sample=sample, **options).train().privacy
    assert (privacy.units, privacy.miss_rate.sample_units) == (8, 1)


def test_a_chat_that_the_template_refuses_is_named_before_training():
    tokenizer = tiny.tokenizer.__wrapped__()
    tokenizer.chat_template = "{{ raise_exception('no') if messages[0].content == 'no' else 'ok' }}"
    chats = [{"messages": [{"role": "user", "content": text}]} for text in ("hi", "no")]
    with pytest.raises(InputError, match="record 2 of the training data"):
        JFTTrainer(tiny.gpt2(len(tokenizer)), chats, None, tokenizer, method="none")


def test_an_adapter_that_cannot_be_saved_is_refused_before_training(make_trainer):
    config = peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    with pytest.raises(InputError, match="cannot be merged"):
        make_trainer(model=peft.get_peft_model(tiny.gpt2(1024), config))


def test_a_tokenizer_with_several_templates_is_saved(tmp_path):
    tokenizer = tiny.tokenizer.__wrapped__()
    tokenizer.chat_template = {"default": "a", "tools": "b"}
    JFTTrainer(tiny.gpt2(1024), ["x"], None, tokenizer, method="none", output_dir=tmp_path).train()
    assert AutoTokenizer.from_pretrained(tmp_path).chat_template == tokenizer.chat_template


@pytest.mark.parametrize(
    ("name", "meant"), [("train_batch_size", "batch_size"), ("epsilom", "epsilon")]
)
def test_an_unknown_option_is_refused_with_the_name_that_it_may_mean(make_trainer, name, meant):
    with pytest.raises(InputError, match=f"no option {name}; did you mean {meant}"):
        make_trainer(**{name: 2})


def test_whoever_can_read_the_config_can_read_the_weights(make_trainer, tmp_path):
    make_trainer(method="dpsgd", output_dir=tmp_path).train()
    (tmp_path / "usual").touch()
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"audit": "false"},
        {"holdout": None},
        {"seed": 2**70},
        {"secret_columns": None},
        {"unit_column": ["a"]},
        {"missed_epsilon": "2"},
        {"spans": [(1, 2)]},
    ],
)
def test_an_option_of_the_wrong_kind_is_refused_by_name(make_trainer, options):
    with pytest.raises(InputError, match=f"^{min(options)} must"):
        make_trainer(**options)


def test_files_are_not_taken_for_texts(make_trainer, tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text('{"text": "Hi"}')
    assert [record.text for [record] in make_trainer([str(path)])._job.corpus.train] == ["Hi"]
    with path.open() as file, pytest.raises(InputError, match="expected a path"):
        make_trainer(file)
    with pytest.raises(InputError, match="evaluation data is the training data"):
        make_trainer(path, eval_dataset=path)


def test_data_with_no_secret_is_pointed_out_and_a_tilde_is_home(
    make_trainer, caplog, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    make_trainer(["Hi"] * 3, first_phase="plain", output_dir="~/out").train()
    assert "No secret is marked" in caplog.text
    assert (tmp_path / "out/privacy.json").exists()
