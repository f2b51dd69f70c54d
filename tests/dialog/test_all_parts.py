"""One bot with every part on, built and run by the commands."""

import json

import pytest
import toy
from typer.testing import CliRunner

from selectivedp_dialog import Chatbot
from selectivedp_dialog.cli import app
from selectivedp_dialog.guards.wordings import TRUTH


@pytest.mark.usefixtures("tiny_screen")
def test_all_parts_work_together_on_one_ledger(saved_bot, tmp_path, monkeypatch):
    def run(*arguments, **options):
        result = CliRunner().invoke(
            app, list(map(str, arguments)), catch_exceptions=False, **options
        )
        assert result.exit_code == 0, result.stderr
        return result

    monkeypatch.chdir(tmp_path)
    files = {
        "rated.jsonl": "\n".join(map(json.dumps, toy.rated(6))),
        "picks.csv": "conversation;message;reply;picked\n1;Hi;Hello.;yes\n2;Hi;Go away.;no\n",
        "rules.txt": "If someone mentions a dog, then tell them that is nice to hear.",
        "persona.txt": "I have two dogs.",
        "stories.txt": "My puppy ran off, and I found him.",
        "facts.csv": "subject,verb,rest\nThe Mill,is,cheap\nThe Mill,has,a view\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    steps = [
        ["refine", "rated.jsonl", "--turns", 2, "--candidates", 2],
        ["learn", "rated.jsonl", "--public-ratings", "--director", "--max-steps", 1],
        ["imitate", "picks.csv", "--method", "dpsgd", "--max-steps", 1],
        ["autoreply", "rated.jsonl"],
        ["emotion", "rated.jsonl", "--hred", "--max-steps", 1],
    ]
    bot = saved_bot
    for step in steps:
        run(*step, "--model", bot, "--out", step[0])
        bot = step[0]
    loaded = Chatbot(bot)
    names = {phase.name.partition(":")[0] for phase in loaded.privacy.phases}
    assert loaded.settings.parts == (
        "strategies",
        "consistency",
        "director",
        "imitator",
        "autoreply",
        "examples",
        "hred",
    )
    assert names >= {"strategy classifier", "refinement", "retraining", *loaded.settings.parts[2:]}
    assert "hred: private-segments" in [phase.name for phase in loaded.privacy.phases]

    flags = ["--guidelines", "rules.txt", "--persona", "persona.txt", "--stories", "stories.txt"]
    flags += [
        "--facts",
        "facts.csv",
        "--style",
        "me.json",
        "--lift-mood",
        "--consistent",
        "--explain",
    ]
    lines = "My dog is ill.\n/rate 2\nAre you a human?\nWhat about The Mill?\n"
    result = run("chat", "--model", bot, "--seed", 0, *flags, input=lines)
    first, noted, truth, _ = result.stdout.splitlines()
    assert (first[:14], noted, truth) == (TRUTH[0][:14], "Noted.", TRUTH[1])
    assert all(
        f"{name}: " in result.stderr for name in ("strategy", "guideline", "persona", "story")
    )
    assert json.loads((tmp_path / "me.json").read_text())["ratings"][0]["rating"] == 2
