"""Interrupted runs: what is lost, what is counted, and what may not change."""

import errno
import json
import multiprocessing
import random
import time
from dataclasses import replace

import pytest
import tiny
import torch
from filelock import FileLock
from safetensors import SafetensorError

from selectivedp import InputError, JFTTrainer, PrivacyReport
from selectivedp.engine import Engine
from selectivedp.simulate import support_chats
from selectivedp.training.ledger_store import read_ledger

PLAIN = {"first_phase": "plain", "replacement": "fakes", "max_steps": 6, "num_train_epochs": 9}


@pytest.fixture
def interrupted(make_trainer, monkeypatch, tmp_path):
    """A trainer whose run stopped during its nth step, and a way to make a fresh one like it."""

    def run(nth, **options):
        calls, real = iter(range(1, nth)), Engine.gradient

        def gradient(self, *args):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return real(self, *args)

        def again(**changes):
            return make_trainer(
                output_dir=tmp_path, **PLAIN | {"save_steps": 2} | options | changes
            )

        trainer = again()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Engine, "gradient", gradient)
            trainer.train()
        return trainer, again

    return run


@pytest.mark.parametrize("same_trainer", [False, True])
@pytest.mark.parametrize("nth", [1, 4, 7, 12])
def test_only_the_step_that_was_cut_off_is_lost(interrupted, steps, tmp_path, nth, same_trainer):
    (trainer, again), lost = interrupted(nth, save_steps=None), 1
    planned = again().dry_run().privacy
    steps.clear()
    result = (trainer if same_trainer else again()).train(resume_from_checkpoint=True)
    assert (len(steps), result.lost_steps) == (12 - nth, lost)
    assert result.privacy == replace(planned, lost_steps=lost) == PrivacyReport.load(tmp_path)
    for shown in (str(result), *((tmp_path / n).read_text() for n in ("README.md", "report.html"))):
        assert "1 of the 12 steps" in shown
    assert all(path.is_file() for path in tmp_path.iterdir())


def test_weights_optimizer_and_order_continue_exactly(make_trainer, tmp_path, monkeypatch):
    def weights(resume=False, **options):
        trainer = make_trainer(method="redacted", save_steps=1, **PLAIN | options)
        return torch.nn.utils.parameters_to_vector(trainer.train(resume).model.parameters())

    def stop(description, show):
        class Bar:
            def __enter__(self):
                return lambda done, total: 1 / ("Training" not in description or done != 3)

            def __exit__(self, *_):
                return False

        return Bar()

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("selectivedp.training.loop.progress_bar", stop)
        weights(output_dir=tmp_path)
    redrawn = tiny.gpt2(1024, seed=1)  # as an unseeded script would make it anew
    assert torch.equal(weights(True, model=redrawn, output_dir=tmp_path), weights())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epsilon": 8}, "epsilon was 3, and is now 8"),
        ({"delta": 1e-7}, "delta"),
        ({"max_steps": 7}, "max_steps"),
        ({"max_grad_norm": 2}, "max_grad_norm"),
        ({"batch_size": 5}, "batch_size"),
        ({"detector": "digits"}, "detector was supplied"),
        ({"data": support_chats(25)}, "the number of units"),
        ({"model": tiny.gpt2(1024, n_layer=1)}, "the starting model"),
    ],
)
def test_resuming_with_changed_settings_is_refused(interrupted, tmp_path, changes, message):
    _, again = interrupted(8)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(InputError, match=f"cannot resume: {message}"):
        again(**changes).train(resume_from_checkpoint=True)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_an_unfinished_run_is_never_overwritten_or_shared(interrupted, tmp_path):
    _, again = interrupted(10)
    with pytest.raises(InputError, match="continue it with --resume"):
        again().train()
    with FileLock(tmp_path / "unfinished-run/lock"), pytest.raises(InputError, match="another run"):
        again().train(True)
    ledger = json.loads((tmp_path / "ledger.json").read_text())
    ledger["entries"].pop()
    (tmp_path / "ledger.json").write_text(json.dumps(ledger))
    with pytest.raises(InputError, match="more steps than the ledger"):
        again().train(True)
    (tmp_path / "ledger.json").unlink()
    with pytest.raises(InputError, match="no ledger"):
        again().train(True)


def test_a_checkpoint_holds_no_text_and_no_random_state(interrupted, tmp_path):
    interrupted(9, data=[f"Quux {n}" for n in range(20)], secret_columns=[])
    saved = b"".join(path.read_bytes() for path in tmp_path.rglob("*.*"))
    assert b"optimizer/1/0/exp_avg" in saved
    assert not any(word in saved for word in (b"Quux", b"rng", b"random"))


@pytest.mark.parametrize(
    ("place", "error"),
    [
        ("selectivedp.training.checkpoint.save_file", SafetensorError("No space left on device")),
        ("selectivedp.training.ledger_store.write_json", OSError(errno.ENOSPC, "No space left")),
        ("selectivedp.trainers.saving.write_report", OSError(errno.ENOSPC, "No space left")),
    ],
)
def test_a_full_disk_costs_no_more_than_a_kill(interrupted, monkeypatch, tmp_path, place, error):
    def full(*args):
        raise error

    _, again = interrupted(7)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(place, full)
        again().train(True)
    assert not (tmp_path / "model.safetensors").exists()
    result = again().train(True)
    assert result.lost_steps <= 1 + 2  # the interrupted step, and those since a checkpoint
    assert [phase.steps for phase in result.privacy.phases] == [6, 6]


def test_the_same_canaries_are_planted_after_resuming(interrupted, steps):
    def canary_texts():
        units = [str(unit) for step in steps for unit in step["units"]]
        steps.clear()
        return set(units)

    _, again = interrupted(
        3, data=["a"], audit=True, method="none", first_phase=None, batch_size=99
    )
    first = canary_texts()
    assert again().train(True).audit.canaries
    assert canary_texts() == first


def train_until_killed(folder, ready):
    torch.set_num_threads(1)
    real = Engine.gradient

    def gradient(self, units, divisor, privacy):
        with (folder / "taken").open("a") as file:
            file.write("p" if privacy else "f")
        return real(self, units, divisor, privacy)

    Engine.gradient = gradient
    trainer = killable(folder)
    ready.set()
    trainer.train(resume_from_checkpoint=True)


def killable(folder):
    options = PLAIN | {"detector": "supplied", "max_steps": 150, "num_train_epochs": 999}
    options |= {"output_dir": folder / "out", "save_steps": 2, "progress": False, "batch_size": 3}
    return JFTTrainer(folder / "base", [f"t{n}" for n in range(12)], **options)


def test_a_run_killed_at_twenty_random_moments_never_undercounts(tmp_path):
    tiny.save_language_model(tmp_path / "base")
    budget = killable(tmp_path).dry_run().privacy
    (tmp_path / "taken").touch()
    context, rng = multiprocessing.get_context("forkserver"), random.Random(0)
    gpt2 = [f"transformers.models.gpt2.{name}_gpt2" for name in ("modeling", "tokenization")]
    context.set_forkserver_preload(["selectivedp.trainers.trainer", "pytest", "peft", *gpt2])

    def taken():
        return (tmp_path / "taken").read_text()

    for _ in range(20):
        ready, target = context.Event(), len(taken()) + rng.randrange(24)
        run = context.Process(target=train_until_killed, args=(tmp_path, ready))
        run.start()
        assert ready.wait(120)
        while len(taken()) < min(target, 260) and run.is_alive():
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.01))
        run.kill()
        run.join()
        assert run.exitcode == -9
        ledger = read_ledger(tmp_path / "out")
        counted = [*(entry.steps for entry in (ledger.entries if ledger else ())), 0, 0]
        for kind, steps, plan in zip("fp", counted, budget.phases, strict=False):
            assert taken().count(kind) <= steps <= plan.steps
    assert "p" in taken()
    result = killable(tmp_path).train(resume_from_checkpoint=True)
    assert result.privacy == replace(budget, lost_steps=result.lost_steps)
    assert 0 < result.lost_steps <= 20 * 2
    assert not [path for path in (tmp_path / "out").iterdir() if path.name.startswith(".")]


def test_a_model_that_another_run_has_trained_since_is_not_resumed(interrupted, make_trainer):
    trainer, _ = interrupted(2, method="dpsgd", first_phase=None)
    make_trainer(model=trainer.model, method="none").train()
    with pytest.raises(InputError, match="cannot resume: the starting model"):
        trainer.train(resume_from_checkpoint=True)
