"""Models, unfinished runs and reports that version 0.1.0 stored."""

import json
from pathlib import Path

import pytest
from released import checks
from released import stored_runs as runs
from transformers import AutoModelForCausalLM

from selectivedp import InputError, JFTTrainer, PrivacyReport, SelectiveDPSGDTrainer, compare
from selectivedp.accounting import Ledger

TRAINERS = {"model": JFTTrainer, "recurrent": SelectiveDPSGDTrainer}


@pytest.mark.parametrize("folder", ["model", "recurrent", "bot"])
def test_a_report_opens_with_every_field_and_is_saved_with_them(folder):
    stored = runs.read_json(f"{folder}/privacy.json")
    report = PrivacyReport.load(folder)
    checks.assert_holds(report.to_dict(), stored)
    assert report.phases == checks.stored_ledger(folder)

    Path("again").mkdir()
    report.save("again")
    checks.assert_holds(PrivacyReport.load("again").to_dict(), stored)


@pytest.mark.parametrize("folder", TRAINERS)
def test_the_ledger_file_opens(folder):
    ledger = Ledger.from_dict(runs.read_json(f"{folder}/ledger.json"))
    assert ledger.entries == checks.stored_ledger(folder)


@pytest.mark.parametrize("folder", TRAINERS)
def test_a_model_predicts_as_it_did(folder, expected):
    checks.assert_same_model(folder, expected["probe_scores"][folder])


@pytest.mark.parametrize("folder", TRAINERS)
def test_training_a_model_again_adds_to_its_ledger(folder, expected):
    earlier = checks.stored_ledger(folder)
    privacy = runs.train_again(TRAINERS[folder], folder).privacy
    assert privacy.phases[:-1] == earlier
    checks.assert_same_guarantee(privacy, expected["trained_again"][folder])


def test_the_ledger_follows_a_copy_that_transformers_loaded(expected):
    privacy = runs.train_again(JFTTrainer, AutoModelForCausalLM.from_pretrained("model")).privacy
    checks.assert_same_guarantee(privacy, expected["trained_again"]["model"])


@pytest.mark.parametrize("name", [name for name in runs.UNFINISHED if name != "repeated-ids"])
def test_an_unfinished_run_ends_where_the_release_would_have_ended_it(name, expected):
    """That takes the stored weights, optimizer, place in the data and seed of the canaries."""
    folder, released = Path("unfinished", name), expected["resumed"][name]
    result = runs.unfinished_trainer(name).train(resume_from_checkpoint=True)

    assert result.lost_steps == released["lost_steps"]
    checks.assert_same_guarantee(PrivacyReport.load(folder), released["privacy"])
    assert checks.stored_ledger(folder) == result.privacy.phases
    checks.assert_same_model(folder, released["probe_scores"])
    assert not (folder / "unfinished-run").exists()
    if name == "audited":
        written, stored = runs.read_json(folder / "audit.json"), runs.read_json("model/audit.json")
        checks.assert_same_fields(written, stored)


def test_an_unfinished_run_on_rows_with_repeated_ids_resumes(expected):
    """The release made each row a unit unasked; today that must be said."""
    trainer = runs.unfinished_trainer("repeated-ids", unit_column="none")
    privacy = trainer.train(resume_from_checkpoint=True).privacy
    released = expected["resumed"]["repeated-ids"]
    checks.assert_same_guarantee(privacy, released["privacy"])
    checks.assert_same_model("unfinished/repeated-ids", released["probe_scores"])


def test_the_command_resumes_an_unfinished_run(expected):
    flags = "--model base --out unfinished/noised-phase --resume --detector supplied --max-steps 6"
    flags += " --epochs 9 --learning-rate 1e-2 --learning-rate 1e-6"
    runs.command("selectivedp", "train", "chats.jsonl", *flags.split())
    released = expected["resumed"]["noised-phase"]
    checks.assert_same_guarantee(PrivacyReport.load("unfinished/noised-phase"), released["privacy"])
    checks.assert_same_model("unfinished/noised-phase", released["probe_scores"])


@pytest.mark.parametrize("change", [{"seed": 1}, {"epsilon": 8.0}, {"replacement": "fakes"}])
def test_an_unfinished_runs_settings_still_bind(change):
    folder = Path("unfinished/first-phase")
    ledger = (folder / "ledger.json").read_bytes()
    trainer = runs.unfinished_trainer("first-phase", **change)
    with pytest.raises(InputError, match=next(iter(change))):
        trainer.train(resume_from_checkpoint=True)
    assert (folder / "ledger.json").read_bytes() == ledger
    assert (folder / "unfinished-run" / "checkpoint.safetensors").exists()


def test_an_unfinished_run_is_not_started_over():
    with pytest.raises(InputError, match="resume"):
        runs.unfinished_trainer("first-phase").train()


def test_the_reports_in_a_comparison_open():
    untouched, *trained = runs.read_json("comparison/compare.json")["runs"]
    assert (untouched["privacy"], len(trained)) == (None, 2)
    for run in trained:
        Path("comparison/privacy.json").write_text(json.dumps(run["privacy"]))
        checks.assert_holds(PrivacyReport.load("comparison").to_dict(), run["privacy"])


def test_a_comparison_is_written_with_the_same_fields_and_meaning():
    compare("base", "chats.jsonl", output_dir="again", **runs.COMPARISON)
    written, stored = (runs.read_json(f"{each}/compare.json") for each in ("again", "comparison"))
    checks.assert_same_fields(written, stored)
    assert [run["recipe"] for run in written["runs"]] == ["untouched", "none", "dpsgd"]
    untouched = stored["runs"][0]["perplexity"]
    assert written["runs"][0]["perplexity"] == pytest.approx(untouched, rel=1e-3)
