"""Running the core's trainer for one part."""

from collections.abc import Sequence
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
