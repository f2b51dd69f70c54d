import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from selectivedp import detect
from selectivedp.cli import app
from selectivedp.errors import InputError

SCRIPTS = Path(__file__).parents[2] / "attacks"
FILES = "--members members.jsonl --non-members non-members.jsonl"
ATTACK = f"open {FILES} --reference base --detector supplied --sample 12"
RUNS = {
    "canary_exposure.py": (
        "members.jsonl --model base --detector supplied --epochs 1 --count 1 --candidates 16",
        "spelled     no           1",
    ),
    "membership_inference.py": (f"{ATTACK} --shadows 2", "lira"),
    "one_run_epsilon.py": ("", "measured: at least"),
    "secret_extraction.py": (ATTACK, "of non-members': 0.0%"),
    "secret_inference.py": (ATTACK, "advantage: "),
}


@pytest.fixture(autouse=True)
def _in_the_study(study, monkeypatch):
    monkeypatch.chdir(study.folder)


def run(arguments, out):
    command = ["audit", *arguments.split(), "--out", str(out)]
    return CliRunner().invoke(app, command, catch_exceptions=False)


@pytest.mark.parametrize("name", sorted({p.name for p in SCRIPTS.glob("*.py")} - {"inputs.py"}))
def test_each_script_runs(name, monkeypatch, capsys):
    arguments, expected = RUNS[name]
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setattr(sys, "argv", [name, *arguments.split()])
    runpy.run_path(str(SCRIPTS / name), run_name="__main__")
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "verdict", "code"),
    [
        ("open --detector supplied --reference base --shadows 2", "leak", 0),
        ("open --detector supplied --fail-above 0.1", "leak", 1),
        ("redacted --fail-above 0 --reference base", "pass", 0),
        ("base --detector supplied --fail-above 0", "pass", 0),
    ],
)
def test_the_exit_code_gates_on_the_verdict_when_asked_to(arguments, verdict, code, tmp_path):
    result = run(f"{arguments} {FILES} --sample 24", tmp_path)
    written = json.loads((tmp_path / "audit.json").read_text())
    assert (result.exit_code, written["verdict"]) == (code, verdict)
    assert {"secret_inference", "extraction", "canaries", "format_version"} <= set(written)
    assert all({"auc", "tpr_at_1pct_fpr"} <= set(each) for each in written["membership"].values())
    assert ("lira" in written["membership"]) == ("--shadows" in arguments)
    assert f"Verdict: {verdict}" in (tmp_path / "report.html").read_text()


def test_an_inconclusive_audit_does_not_open_the_gate(tmp_path):
    (tmp_path / "few.txt").write_text("One line.\nAnother.\n")
    files = f"--members members.jsonl --non-members {tmp_path / 'few.txt'}"
    result = run(f"redacted {files} --fail-above 0.5", tmp_path / "out")
    assert result.exit_code == 1 and "inconclusive" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"open {FILES} --fail-above 5", "threshold"),
        (f"open {FILES} --sample 3", "at least 10"),
        (f"open {FILES} --shadows 3", "even"),
        (f"open {FILES} --shadows 2", "--reference"),
        (f"open {FILES} --max-length -4", "max_length"),
        (f"open {FILES} --reference /no/such/model", "no such folder"),
        ("open --members members.jsonl --non-members members.jsonl", "every record"),
        ("open --members gone.jsonl --non-members members.jsonl", "gone.jsonl"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(f"{arguments} --detector supplied", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_models_folder_cannot_make_the_audit_run_code(tmp_path, monkeypatch):
    folder = shutil.copytree("redacted", tmp_path / "model")
    privacy = json.loads((folder / "privacy.json").read_text())
    privacy["detector"] = "digits+mine.py:find"
    (folder / "privacy.json").write_text(json.dumps(privacy))
    asked = []
    monkeypatch.setattr(detect, "get_detector", lambda name: asked.append(name) or "digits")
    assert run(f"{folder} {FILES} --sample 10", tmp_path / "out").exit_code == 0
    assert asked == ["default"]


def test_a_folder_in_use_is_not_overwritten():
    with pytest.raises(InputError, match="in use"):
        run(f"open {FILES}", "redacted")


def with_report(tmp_path, **fields):
    """The leaking model, as if these had been its settings."""
    folder = shutil.copytree("open", tmp_path / "model")
    report = json.loads((folder / "privacy.json").read_text())
    (folder / "privacy.json").write_text(json.dumps(report | fields))
    return folder


def write_sides(tmp_path, row):
    for name, numbers in (("in", range(30)), ("out", range(30, 60))):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(json.dumps(row(n)) for n in numbers))
    return f"--members {tmp_path}/in.jsonl --non-members {tmp_path}/out.jsonl --detector digits"


def test_a_model_of_replies_is_attacked_on_its_targets(tmp_path):
    files = write_sides(tmp_path, lambda n: {"text": "Hi" + "!" * n, "reply": f"Pin {4000 + n}"})
    arguments = f"{with_report(tmp_path, task='chat')} {files}"
    with pytest.raises(InputError, match="learned only replies"):
        run(arguments, tmp_path / "audit")
    run(f"{arguments} --target-column reply", tmp_path / "audit")
    assert json.loads((tmp_path / "audit/audit.json").read_text())["secret_inference"]


@pytest.mark.parametrize(
    ("column", "note"), [("user", "need 10 units"), ("other", 'grouped records by "user"')]
)
def test_the_units_are_the_training_runs_or_a_note_says_so(tmp_path, column, note):
    files = write_sides(tmp_path, lambda n: {"text": f"Pin {4000 + n}", column: n // 10})
    run(f"{with_report(tmp_path, unit_column='user')} {files}", tmp_path / "audit")
    assert note in " ".join(json.loads((tmp_path / "audit/audit.json").read_text())["notes"])
