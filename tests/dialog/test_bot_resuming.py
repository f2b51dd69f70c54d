"""Whatever a bot learns can be interrupted, and goes on with each step counted once."""

import json
import signal
from typing import NamedTuple

import pytest
import tiny
import torch
import toy
from safetensors.torch import load_file
from typer.testing import CliRunner

from selectivedp import InputError
from selectivedp.training.stepper import Stepper
from selectivedp_dialog import Chatbot, imitate, learn_emotion, learn_from_feedback, refine
from selectivedp_dialog.cli import app

pytestmark = pytest.mark.usefixtures("tiny_screen")

ROWS = toy.rated(3)
PICKS = [
    {"conversation": number, "message": "I am here.", "reply": reply, "picked": reply == "Good."}
    for number in range(4)
    for reply in ("Good.", "Go away.")
]


class Case(NamedTuple):
    learn: object
    data: list
    options: dict
    steps: int
    teacher_steps: int = 0  # which no ledger of the bot's counts


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    return tiny.save_language_model(tmp_path_factory.mktemp("start") / "model")


@pytest.fixture
def case(request, encoder):
    feedback = {"classifier_model": encoder, "max_steps": 1}
    public = feedback | {"public_ratings": True, "director": True}
    return {
        "refine": Case(refine, toy.rated(7), {"turns": 20, "candidates": 1}, 5),
        "learn": Case(learn_from_feedback, ROWS, feedback, 4),
        "director": Case(learn_from_feedback, ROWS, public, 8),
        "emotion": Case(learn_emotion, ROWS[:1], {"hred": True, "max_steps": 1}, 3, 1),
        "imitate": Case(imitate, PICKS, {"model": encoder, "method": "dpsgd", "max_steps": 2}, 2),
    }[request.param]


class Steps:
    """Counts the gradients that are drawn, and does what `at` says during the step of a number."""

    def __init__(self, monkeypatch):
        self.count, self.at, real = 0, {}, Stepper.gradient

        def gradient(stepper, step):
            self.count += 1
            self.at.get(self.count, lambda: None)()
            return real(stepper, step)

        monkeypatch.setattr(Stepper, "gradient", gradient)


@pytest.fixture
def steps(monkeypatch):
    return Steps(monkeypatch)


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def sigterm():
    signal.raise_signal(signal.SIGTERM)


def crash():
    raise MemoryError


def run(case, bot, out, **changes):
    case.learn(bot, case.data, output_dir=out, **case.options | {"progress": False} | changes)


def counted(bot):
    return sum(entry.steps for entry in bot.privacy.phases if entry.name != "examples: store")


@pytest.mark.parametrize("case", ["learn", "emotion", "imitate"], indirect=True)
def test_a_signal_loses_nothing_and_no_noise_is_drawn_twice(case, start, steps, tmp_path):
    bot, steps.at = Chatbot(start, detector="fast"), {2: sigterm}
    with pytest.raises(SystemExit):
        run(case, bot, tmp_path)
    assert bot.privacy is None
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"noise_multiplier" in stored
    assert not any(text in stored for text in (b"I am here", b"Quill", b"Go away"))
    with pytest.raises(InputError, match="--resume"):
        run(case, bot, tmp_path)
    with pytest.raises(InputError, match="cannot resume: epsilon was 3"):
        run(case, bot, tmp_path, resume=True, epsilon=8)

    run(case, bot, tmp_path, resume=True)
    saved = Chatbot(tmp_path)
    assert steps.count - case.teacher_steps == counted(saved) == case.steps
    assert (saved.privacy, saved.privacy.lost_steps) == (bot.privacy, 0)
    assert 2.9 < saved.privacy.epsilon.detected <= 3
    assert not (tmp_path / "unfinished-bot").exists()


@pytest.mark.parametrize(("case", "stop"), [("refine", 2), ("director", 6)], indirect=["case"])
def test_without_noise_a_resumed_bot_is_the_uninterrupted_one(case, stop, start, steps, tmp_path):
    whole, cut, steps.at = tmp_path / "whole", tmp_path / "cut", {stop: ctrl_c}
    with pytest.raises(KeyboardInterrupt):
        run(case, Chatbot(start, detector="fast"), cut)
    run(case, Chatbot(start, detector="fast"), cut, resume=True)
    assert steps.count == counted(Chatbot(cut)) == case.steps
    run(case, Chatbot(start, detector="fast"), whole)
    for path in whole.rglob("*.safetensors"):
        torch.testing.assert_close(load_file(cut / path.relative_to(whole)), load_file(path))


@pytest.mark.parametrize("case", ["learn"], indirect=True)
def test_the_lost_steps_of_all_parts_add_up_in_the_report(case, quick, steps, tmp_path):
    steps.at = {1: crash, 3: crash, 5: crash}  # in the classifier, the generator, and then later
    first = {"method": "dpsgd", "output_dir": tmp_path / "first", "resume": True}
    for _ in range(2):
        with pytest.raises(MemoryError):
            quick(toy.conversations(4), **first)
    bot = quick(toy.conversations(4), **first)
    assert bot.privacy.lost_steps == 2
    with pytest.raises(MemoryError):
        run(case, bot, tmp_path / "second")
    run(case, bot, tmp_path / "second", resume=True)
    assert "3 of the 9 steps" in " ".join(str(Chatbot(tmp_path / "second").privacy).split())


@pytest.mark.parametrize("case", ["imitate"], indirect=True)
def test_an_interrupted_save_is_finished_by_the_same_bot_alone(
    case, start, steps, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr("selectivedp_dialog.storage.Settings.save", lambda *_: crash())
        run(case, Chatbot(start, detector="fast"), tmp_path)
    other = Chatbot(start, detector="fast")
    next(other.generator.model.parameters()).data += 1
    with pytest.raises(InputError, match="cannot resume: the starting bot"):
        run(case, other, tmp_path, resume=True)
    with pytest.raises(InputError, match="cannot resume: the command was imitate"):
        refine(other, ROWS, output_dir=tmp_path, resume=True)
    run(case, Chatbot(start, detector="fast"), tmp_path, resume=True)
    assert steps.count == counted(Chatbot(tmp_path)) == 2
    with pytest.raises(InputError, match="already in use"):
        run(case, Chatbot(start, detector="fast"), tmp_path, resume=True)


@pytest.mark.parametrize("case", ["imitate"], indirect=True)
def test_two_runs_cannot_share_a_folder(case, start, steps, tmp_path):
    def second():
        with pytest.raises(InputError, match="another run is writing"):
            run(case, Chatbot(start, detector="fast"), tmp_path, resume=True)

    steps.at = {1: second}
    run(case, Chatbot(start, detector="fast"), tmp_path)
    assert steps.count == 2


def test_the_command_resumes(start, steps, tmp_path):
    rows = [row | {"ticket": number} for number, row in enumerate(ROWS)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = f"refine {tmp_path}/rows.jsonl --model {start} --out {tmp_path}/new --detector fast"
    command += " --turns 8 --candidates 1"
    steps.at = {1: ctrl_c}
    assert CliRunner().invoke(app, command).exit_code == 130
    for change, refusal in [
        ("--turns 9", "turns was 8"),
        ("--unit ticket", "unit_column was"),
        ("--secret-columns ticket", "secret_columns was"),
    ]:
        assert refusal in str(CliRunner().invoke(app, f"{command} {change} --resume").exception)
    assert "Saved to" in CliRunner().invoke(app, f"{command} --resume").stdout
    assert steps.count == counted(Chatbot(tmp_path / "new")) == 2
