"""Scripts that were written for transformers' or TRL's trainer."""

import copy
import math
from pathlib import Path
from types import SimpleNamespace

import peft
import pytest
import tiny
import torch
from datasets import Dataset
from huggingface_hub import HfApi
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import (
    AutoModelForCausalLM,
    EarlyStoppingCallback,
    TrainerCallback,
    TrainingArguments,
    get_scheduler,
)
from trl import SFTConfig

from selectivedp import InputError, JFTTrainer, PrivacyReport, SelectiveDPError
from selectivedp.simulate import support_chats

TEXTS = [chat["text"][:120] for chat in support_chats(30)]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return str(tiny.save_language_model(tmp_path_factory.mktemp("base")))


@pytest.fixture
def new(base):
    def make(args=None, **options):
        options = {"train_dataset": TEXTS[:24], "detector": "supplied", "method": "none"} | options
        return JFTTrainer(model=base, args=args, progress=False, **options)

    return make


class Recorder(TrainerCallback):
    def __init__(self):
        self.events = []

    def __getattribute__(self, name):
        if not name.startswith("on_"):
            return object.__getattribute__(self, name)
        return lambda args, state, control, **more: self.events.append((name, state.global_step))


def test_trls_quick_start_runs_with_only_the_name_and_the_data_changed(base):
    turns = [("user", "I am Ann Lee. Where is order 4417?"), ("assistant", "It is on its way.")]
    messages = [{"role": role, "content": content} for role, content in turns]
    dataset = Dataset.from_list([{"source": "shop", "messages": messages, "num_turns": 2}] * 12)

    trainer = JFTTrainer(
        model=base,
        train_dataset=dataset,
    )
    result = trainer.train()

    assert 2.97 < result.privacy.epsilon.detected <= 3


def test_an_sft_config_with_an_adapter_is_honoured(base, tmp_path):
    config = peft.LoraConfig(r=2, target_modules=["c_attn"])
    trainer = JFTTrainer(
        model=base,
        args=SFTConfig(
            output_dir=tmp_path,
            use_cpu=True,
            dataset_text_field="body",
            max_length=32,
            num_train_epochs=3,
            max_steps=2,
            model_init_kwargs={"dtype": "bfloat16", "attn_implementation": "eager"},
        ),
        train_dataset=Dataset.from_dict({"body": TEXTS[:24]}),
        eval_dataset=Dataset.from_dict({"body": TEXTS[24:]}),
        processing_class=tiny.tokenizer(),
        peft_config=config,
        detector="digits",
        first_phase="light-noise",
    )
    result = trainer.train()
    trainer.save_model(trainer.args.output_dir)
    assert (result.privacy.max_length, trainer.options.schedule.num_train_epochs) == (32, 3)
    assert trainer.model.config._attn_implementation == "eager"
    before = AutoModelForCausalLM.from_pretrained(base).bfloat16().float().state_dict()
    after = AutoModelForCausalLM.from_pretrained(tmp_path).state_dict()
    changed = {name.split(".", 3)[-1] for name in before if not before[name].equal(after[name])}
    assert changed == {"attn.c_attn.weight"}
    scores = trainer.evaluate()
    assert scores["perplexity"] == result.metrics["perplexity_after"]
    assert math.exp(scores["eval_loss"]) == pytest.approx(scores["perplexity"])


def test_defaults_stay_ours_unless_they_are_typed(new):
    def schedule(**settings):
        chosen = new(TrainingArguments(**settings)).options.schedule
        return chosen.learning_rate, chosen.num_train_epochs, chosen.lr_scheduler_type

    assert schedule() == (None, None, None)
    assert schedule(learning_rate=5e-5, num_train_epochs=3.0, warmup_steps=2) == (5e-5, 3, "linear")


@pytest.mark.parametrize(
    ("optim", "scheduler"),
    [("adamw_torch", "cosine"), ("sgd", "polynomial"), ("adafactor", "constant_with_warmup")],
)
def test_the_optimizer_and_schedule_are_transformers_own(new, steps, optim, scheduler, tmp_path):
    from transformers import Trainer

    args = TrainingArguments(
        optim=optim,
        lr_scheduler_type=scheduler,
        warmup_steps=2,
        learning_rate=0.01,
        weight_decay=0.3,
        adam_beta1=0.5,
        max_steps=6,
    )
    trainer = new(args, bf16=False)
    twin = copy.deepcopy(trainer.model)
    trainer.train()

    kind, settings = Trainer.get_optimizer_cls_and_kwargs(args)
    decayed = Trainer.get_decay_parameter_names(None, twin)
    groups = [
        {"params": [weight], "weight_decay": 0.3 * (name in decayed)}
        for name, weight in twin.named_parameters()
    ]
    optimizer = kind(groups, **settings)
    rates = get_scheduler(scheduler, optimizer, 2, 6)
    for step in steps:
        for name, weight in twin.named_parameters():
            weight.grad = step["gradient"][name]
        optimizer.step()
        rates.step()
    assert len(steps) == 6
    torch.testing.assert_close(trainer.model.state_dict(), twin.state_dict())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"per_device_train_batch_size": 2}, "per_device_train_batch_size.*batch_size"),
        ({"gradient_accumulation_steps": 2, "neftune_noise_alpha": 5}, "accumulation.*neftune"),
        ({"load_best_model_at_end": True, "eval_strategy": "steps"}, "load_best.*private data"),
        ({"lr_scheduler_type": "greedy", "eval_strategy": "steps"}, "private data"),
        ({"optim": "paged_adamw_8bit"}, "optim must be one of"),
        ({"eval_strategy": "epoch"}, "need eval_dataset"),
        ({"push_to_hub": True}, "hub_model_id"),
        ({"report_to": "pigeon"}, "report_to"),
        ({"hub_strategy": "checkpoint"}, "only a finished model"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_with_the_reason(new, settings, message):
    with pytest.raises(InputError, match=message):
        new(TrainingArguments(**settings))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"args": TrainingArguments(max_steps=2), "max_steps": 3}, "both in args and"),
        ({"args": {"max_steps": 2}}, "must be TrainingArguments"),
        ({"args": SFTConfig(use_cpu=True, packing=True)}, "packing: each privacy unit"),
        ({"callbacks": [EarlyStoppingCallback()]}, "private data"),
        ({"data_collator": print}, "before the trainer tokenises"),
        ({"peft_config": peft.LoraConfig(target_modules=["nothing"])}, "does not fit"),
        ({"peft_config": peft.LoraConfig(), "lora_rank": 2}, "not both"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused_with_the_reason(new, options, message):
    with pytest.raises(InputError, match=message):
        new(**options)


def test_tensorboard_gets_held_out_quality_and_nothing_from_the_training_data(new, tmp_path):
    settings = {"logging_steps": 2, "eval_strategy": "steps", "eval_steps": 3, "max_steps": 4}
    args = TrainingArguments(output_dir=tmp_path, report_to="tensorboard", **settings)
    options = {"method": "jft", "first_phase": "plain", "replacement": "fakes"}
    result = new(args, eval_dataset=TEXTS[24:], num_train_epochs=9, **options).train()
    [folder] = (tmp_path / "runs").iterdir()
    board = EventAccumulator(str(folder)).Reload()
    assert set(board.Tags()["scalars"]) == {
        *("eval/loss", "eval/perplexity", "train/epoch", "train/learning_rate")
    }
    assert [each.step for each in board.Scalars("train/learning_rate")] == [2, 4, 6, 8]
    scores = board.Scalars("eval/perplexity")
    assert [each.step for each in scores] == [0, 3, 4, 6, 8]  # and at the end of each phase
    assert scores[-1].value == pytest.approx(result.metrics["perplexity_after"])


def test_callbacks_get_the_usual_events_in_order(new):
    recorder = Recorder()
    new(callbacks=[recorder], batch_size=12, num_train_epochs=1).train()
    steps = [("on_step_begin", 0), ("on_step_end", 1), ("on_step_begin", 1), ("on_step_end", 2)]
    assert recorder.events == [
        *(("on_init_end", 0), ("on_train_begin", 0), ("on_epoch_begin", 0)),
        *steps,
        *(("on_epoch_end", 2), ("on_save", 2), ("on_train_end", 2)),
    ]


@pytest.mark.parametrize("optim", ["adamw", "adafactor"])
def test_a_callback_that_stops_the_run_leaves_it_to_be_resumed(new, tmp_path, optim):
    class Stop(TrainerCallback):
        def on_step_end(self, args, state, control, **more):
            control.should_training_stop = state.global_step == 2

    options = {"optim": optim, "weight_decay": 0.1}
    with pytest.raises(SelectiveDPError, match="asked to stop"):
        new(callbacks=[Stop], output_dir=tmp_path, **options).train()
    resumed, whole = new(output_dir=tmp_path, **options).train(True), new(**options).train()
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict())


def test_the_hub_gets_the_model_with_its_report_and_no_logs(new, tmp_path, monkeypatch):
    calls = []

    def create_repo(api, repo_id, **options):
        calls.append((api.token, repo_id, options["private"]))
        return SimpleNamespace(repo_id=f"me/{repo_id}")

    def upload_folder(api, repo_id, folder_path, **options):
        assert PrivacyReport.load(folder_path) == PrivacyReport.load(tmp_path / "bot")
        calls.append((repo_id, {path.name for path in Path(folder_path).iterdir()}))

    monkeypatch.setattr(HfApi, "create_repo", create_repo)
    monkeypatch.setattr(HfApi, "upload_folder", upload_folder)
    hub = {"push_to_hub": True, "hub_private_repo": True, "hub_token": "key"}
    new(TrainingArguments(tmp_path / "bot", report_to="tensorboard", **hub)).train()
    assert calls[0] == ("key", "bot", True)
    repo, names = calls[-1]
    assert repo == "me/bot"
    assert {"model.safetensors", "README.md", "report.html"} <= names
    assert not {"runs", "unfinished-run"} & names


def test_held_out_quality_is_shown_while_training_runs(base, capsys):
    JFTTrainer(base, TEXTS, method="none", holdout=0.1, eval_steps=3, max_steps=7).train()
    shown = [line for line in capsys.readouterr().err.splitlines() if "held-out perplexity" in line]
    assert [line.split()[1] for line in shown] == ["0", "3", "6", "7"]
