"""Writing a trained model's folder."""

import copy
import os
import tempfile
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from selectivedp.attacks import Audit
from selectivedp.models import quiet_transformers
from selectivedp.report import PrivacyReport
from selectivedp.report.html import write_report


def save_folder(
    folder: Path, model: Any, tokenizer: Any, privacy: PrivacyReport, audit: Audit | None
) -> None:
    """Each file arrives whole, and the weights last, so they never stand beside an older ledger."""
    if hasattr(model, "peft_config"):  # an adapter alone would be saved without the ledger
        model = copy.deepcopy(model).merge_and_unload()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".tmp", ".", folder) as draft, quiet_transformers():
        try:
            model.save_pretrained(draft)
        except SafetensorError as error:  # as it reports a full disk
            raise OSError(f"cannot write the model to {folder}: {error}") from None
        tokenizer.save_pretrained(draft)
        privacy.save(draft)
        write_report(draft, privacy, audit)
        for path in sorted(Path(draft).iterdir(), key=lambda path: "safetensors" in path.name):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
            path.replace(folder / path.name)
