"""`selectivedp audit`."""

import contextlib
import copy
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from selectivedp.cli.app import app
from selectivedp.cli.options import SecretColumns, TargetColumn, TextColumn, UnitColumn, split_names
from selectivedp.errors import InputError
from selectivedp.files import require_unused

if TYPE_CHECKING:
    from selectivedp.attacks.membership import TrainShadow
    from selectivedp.detect import Detector
    from selectivedp.records import Columns, Record
    from selectivedp.report import PrivacyReport


@app.command()
def audit(
    model_dir: Annotated[str, typer.Argument(metavar="MODEL_DIR", help="Any causal model.")],
    members: Annotated[Path, typer.Option(metavar="FILE", help="Records that it was trained on.")],
    non_members: Annotated[
        Path, typer.Option(metavar="FILE", help="Records from the same source that it never saw.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    reference: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The model before fine-tuning; else privacy.json's."),
    ] = None,
    fail_above: Annotated[
        float | None,
        typer.Option(
            metavar="ADVANTAGE",
            help="The leak to tolerate, from 0 (none) to 1. Exit with 1 unless the model passes.",
        ),
    ] = None,
    detector: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What marks secrets; else privacy.json's, or default."),
    ] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="Records to use from each file; else 80 to 128.")
    ] = None,
    shadows: Annotated[
        int, typer.Option(metavar="N", help="Shadow models to train for LiRA; an even number.")
    ] = 0,
    text_column: TextColumn = None,
    target_column: TargetColumn = None,
    unit_column: UnitColumn = None,
    secret_columns: SecretColumns = "",
    max_length: Annotated[
        int | None, typer.Option(metavar="N", help="Tokens in a chunk, as in training.")
    ] = None,
    seed: Annotated[int, typer.Option(help="For the samples and the decoys.")] = 0,
) -> None:
    """Attack a trained model, and write report.html and audit.json."""
    from selectivedp.records import Columns
    from selectivedp.report import PrivacyReport

    require_unused(out)
    privacy = PrivacyReport.find(model_dir)
    if privacy and privacy.task not in ("causal", "chat"):
        raise InputError(f"{model_dir} is for {privacy.task}; the attacks need a causal model")
    columns = Columns.of(text_column, unit_column, split_names(secret_columns))
    columns = replace(columns, target=target_column, continues_chat=True)
    (inside, outside), notes = _read((members, non_members), columns, privacy)
    if {record.text for record in outside} <= {record.text for record in inside}:
        raise InputError(f"every record of {non_members} is in {members} too")

    from selectivedp.attacks.audit import audit_model, check_options
    from selectivedp.encoding import replies
    from selectivedp.report.html import write_report

    check_options(fail_above or 0.0, sample, shadows or None)
    if privacy and privacy.task == "chat" and not any(map(replies, inside)):
        raise InputError(
            f"{model_dir} learned only replies, and {members} has none; give --target-column"
        )
    model, tokenizer = _load(model_dir)
    base, base_tokenizer = _reference(reference, privacy)
    if shadows and base is None:
        raise InputError("shadow models start from the model before fine-tuning; give --reference")
    result = audit_model(
        model,
        tokenizer,
        members=inside,
        non_members=outside,
        reference=base,
        reference_tokenizer=base_tokenizer,
        privacy=privacy,
        detector=_detector(detector, privacy, any(record.spans for record in inside)),
        threshold=fail_above or 0.0,
        sample_size=sample,
        train_shadow=shadow_trainer(base, tokenizer, privacy) if shadows else None,
        shadows=shadows,
        max_length=max_length,
        seed=seed,
        on_stage=lambda stage: print(f"{stage}...", file=sys.stderr),
    )
    result.notes.extend(notes)
    print(f"{result}\n\nWrote {write_report(out, privacy, result)}")
    if fail_above is not None and result.verdict != "pass":
        raise typer.Exit(1)


def shadow_trainer(base: Any, tokenizer: Any, privacy: "PrivacyReport | None") -> "TrainShadow":
    """Trains copies of `base` in memory, by the audited model's method or else without privacy."""
    from selectivedp.training.trainer import JFTTrainer

    options: dict[str, Any] = {"method": "none", "detector": "supplied", "progress": False}
    if privacy is not None:
        options["method"] = privacy.method
        if privacy.epsilon.detected:
            options["epsilon"] = privacy.epsilon.detected
    return lambda records: (
        JFTTrainer(copy.deepcopy(base), records, tokenizer=tokenizer, **options).train().model
    )


def _read(
    files: tuple[Path, Path], columns: "Columns", privacy: "PrivacyReport | None"
) -> tuple[list[list["Record"]], list[str]]:
    """Both files' records, in the training run's units if they have its column; and notes."""
    from selectivedp.records.load import read_records

    def read(unit: str | None) -> list[list["Record"]]:
        return [list(read_records(file, replace(columns, unit=unit))) for file in files]

    if columns.unit or not (privacy and privacy.unit_column):
        return read(columns.unit), []
    with contextlib.suppress(InputError):  # any other fault is met again below
        return read(privacy.unit_column), []
    return read(None), [
        f'Training grouped records by "{privacy.unit_column}", and these files could not be. '
        "Each record counts as a unit, which can make the verdict wrong; give --unit."
    ]


def _load(name: str) -> tuple[Any, Any]:
    from selectivedp.models import default_device, load_model

    model, tokenizer = load_model(name)
    return model.to(default_device()), tokenizer


def _reference(name: str | None, privacy: "PrivacyReport | None") -> tuple[Any, Any]:
    """Without one the attacks are weaker but as sound, since non-members calibrate them."""
    if name is not None:
        return _load(name)
    if privacy is not None and privacy.base_model:
        with contextlib.suppress(InputError):  # the audit notes that there was none
            return _load(privacy.base_model)
    return None, None


def _detector(name: str | None, privacy: "PrivacyReport | None", has_spans: bool) -> "Detector":
    """The training run's detector if it is built in and would mark something, else the default."""
    from selectivedp.detect import get_detector, is_built_in

    trained = privacy.detector if privacy else "default"
    if name is None and is_built_in(trained) and (trained != "supplied" or has_spans):
        with contextlib.suppress(InputError):  # the report names the one that was used
            return get_detector(trained)
    return get_detector(name or "default")
