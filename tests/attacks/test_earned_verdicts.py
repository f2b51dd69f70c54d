"""A pass needs power, controls that hold, and the secrets that the training run had."""

import json
import random
import re
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from selectivedp.attacks.power import Needed, size_for_a_pass
from selectivedp.cli import app
from selectivedp.errors import InputError
from selectivedp.simulate import support_chats


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def write_rows(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def audit_in(folder):
    return json.loads((folder / "audit.json").read_text())


@pytest.mark.parametrize("reference", ["", "--reference base"])
@pytest.mark.parametrize("cause", ["swapped", "Both files"])
def test_a_model_that_memorised_everything_does_not_pass_with_the_wrong_files(
    study, cause, reference, tmp_path, monkeypatch
):
    monkeypatch.chdir(study.folder)
    members, non_members = "non-members.jsonl", "members.jsonl"
    if cause == "Both files":
        trained = [json.loads(row) for row in Path("members.jsonl").read_text().splitlines()]
        members = write_rows(tmp_path / "a.jsonl", trained[:16])
        non_members = write_rows(tmp_path / "b.jsonl", trained[16:])
    result = command(
        f"audit open --members {members} --non-members {non_members} --detector supplied "
        f"{reference} --fail-above 0 --out {tmp_path / 'out'}"
    )
    written = audit_in(tmp_path / "out")
    assert (written["verdict"], result.exit_code) == ("inconclusive", 1)
    assert cause in written["findings"][0]["text"] and "[pass]" not in result.stdout


def test_sixty_chats_are_too_few_and_the_audit_says_how_many_would_do(study, tmp_path, monkeypatch):
    # The size is estimated from twelve held-out units, so it varies with the noise and canaries.
    monkeypatch.setattr("os.urandom", random.Random(0).randbytes)
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)
    data = write_rows(tmp_path / "chats.jsonl", support_chats(60))
    result = command(
        f"train {data} --model {study.folder / 'base'} --audit --holdout 0.2 --detector supplied "
        f"--first-phase light-noise --max-steps 2 --out {tmp_path / 'out'}"
    )
    written = audit_in(tmp_path / "out")
    assert written["verdict"] == "inconclusive"
    assert written["secret_inference"]["outcome"] == "inconclusive"
    assert 200 <= written["needed"]["units"] <= 300 and written["needed"]["held_out_units"] <= 100
    assert f"about {written['needed']['units']} training units" in " ".join(result.stdout.split())
    assert written["canaries"]["epsilon"][0]["outcome"] == "underpowered"
    assert not re.search(r"\[pass\] The guaranteed epsilon of \S+ \(detected_swap", result.stdout)


def test_the_audit_attacks_the_secret_columns_of_the_run(study, tmp_path):
    rng = random.Random(0)
    words = ["".join(rng.choices("aeioubdgklmnprst", k=6)) for _ in range(48)]
    rows = [
        {"text": f"{word[::-1][:3]} {n} likes {word}", "pet": word} for n, word in enumerate(words)
    ]
    members = write_rows(tmp_path / "in.jsonl", rows[:24])
    non_members = write_rows(tmp_path / "out.jsonl", rows[24:])
    command(
        f"train {members} --model {study.folder / 'base'} --secret-columns pet --method none "
        f"--epochs 40 --learning-rate 0.01 --out {tmp_path / 'model'}"
    )
    command(
        f"audit {tmp_path / 'model'} --members {members} --non-members {non_members} "
        f"--detector supplied --out {tmp_path / 'audit'}"
    )
    assert audit_in(tmp_path / "audit")["verdict"] == "leak"


def test_a_detector_that_cannot_be_rebuilt_is_asked_for(study, tmp_path, monkeypatch):
    monkeypatch.chdir(study.folder)
    (tmp_path / "allowed.txt").write_text("24 hours\n")
    detector = f"--detector digits+allow:{tmp_path / 'allowed.txt'}"
    command(
        f"train members.jsonl --model base {detector} --first-phase light-noise --max-steps 1 "
        f"--out {tmp_path / 'model'}"
    )
    audit = (
        f"audit {tmp_path / 'model'} --members members.jsonl --non-members non-members.jsonl "
        f"--sample 10 --out {tmp_path / 'audit'}"
    )
    with pytest.raises(InputError, match=r"digits\+allow:local.*--detector"):
        command(audit)
    assert command(f"{audit} {detector}").exit_code == 0


@pytest.fixture(scope="module")
def simulation():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "audit_verdicts.py"))


def test_a_clean_model_of_the_demos_size_passes_nine_times_in_ten(simulation):
    assert simulation["verdicts"](simulation["DEMO"], 0, False, 100)["pass"] >= 90


@pytest.mark.parametrize(("size", "outright"), [((240, 80), False), ((48, 12), True)])
def test_a_model_with_an_advantage_of_a_half_never_passes(simulation, size, outright):
    assert simulation["verdicts"](size, 0.5, outright, 100)["pass"] == 0


def test_a_trace_of_ordinary_sentences_passes_nine_times_in_ten(simulation):
    found = simulation["verdicts"](simulation["DEMO"], 0.1, False, 100, of_sentences=True)
    assert found["pass"] >= 90


@pytest.mark.parametrize(("advantage", "outright"), [(0.5, False), (0.5, True), (0.8, False)])
def test_memorised_sentences_alone_are_a_leak(simulation, advantage, outright):
    found = simulation["verdicts"](simulation["DEMO"], advantage, outright, 20, of_sentences=True)
    assert found == {"leak": 20}


def test_more_data_is_not_asked_for_when_only_canaries_are_in_doubt(simulation):
    audit = simulation["simulated_audit"](simulation["DEMO"], 0.3, False, 0, of_sentences=True)
    sample = {"member_units": 240, "non_member_units": 80}
    audit = replace(audit, threshold=0.3, sample=sample, size_for_a_pass=Needed(480, 160, None))
    assert (audit.verdict, audit.needed) == ("inconclusive", None)


def test_the_size_that_an_audit_asks_for_does_do(simulation):
    small = simulation["simulated_audit"]((48, 12), 0, False, 0)
    needed = size_for_a_pass(small.secret_inference, 1.0, has_canaries=True, asked=None)
    assert needed.sample is None
    assert simulation["verdicts"]((needed.units, needed.held_out_units), 0, False, 40)["pass"] >= 36
    assert size_for_a_pass(small.secret_inference, 1.0, False, asked=12).sample >= 80
