"""Running the core's trainer for one part."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from selectivedp import JFTTrainer, PrivacyReport, TrainResult
from selectivedp.records import Record
from selectivedp.training import is_finished


def fit(
    model: Any, records: Sequence[Record], folder: Path | None = None, **options: Any
) -> TrainResult:
    """Train, or go on from what an interrupted try left in `folder`.

    If that try finished this part, the result's `model` is the folder.
    """
    if folder and is_finished(folder):
        return TrainResult(folder, None, PrivacyReport.load(folder), {})
    trainer = JFTTrainer(model, records, output_dir=folder, **options)
    return trainer.train(resume_from_checkpoint=folder is not None)


def on_screened(records: Sequence[Record]) -> dict[str, Any]:
    """The options for steps without noise on records that are the screened view already."""
    return {
        "method": "redacted",
        "first_phase": "subset",
        "screened_dataset": records,
        "replacement": "fakes",
    }


def first_phase(options: Mapping[str, Any], **settings: float) -> dict[str, Any]:
    """`settings` as options for the first phase alone, if that has no noise under `options`."""
    method, first = options.get("method", "jft"), options.get("first_phase")
    if method == "dpsgd" or first == "light-noise" or options.get("missed_epsilon"):
        return {}
    return {name: (value, None) if method == "jft" else value for name, value in settings.items()}
