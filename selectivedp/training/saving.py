"""Writing a trained model's folder."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from selectivedp.attacks import Audit
from selectivedp.files import atomic_files
from selectivedp.models import cpu_copy, quiet_transformers
from selectivedp.report import PrivacyReport
from selectivedp.report.html import write_report


def save_folder(
    folder: Path, model: Any, tokenizer: Any, privacy: PrivacyReport, audit: Audit | None
) -> None:
    """The weights arrive last, so they never stand beside an older ledger."""
    with atomic_files(folder) as draft, quiet_transformers():
        try:
            merged(model).save_pretrained(draft)
        except SafetensorError as error:  # as it reports a full disk
            raise OSError(f"cannot write the model to {folder}: {error}") from None
        tokenizer.save_pretrained(draft)
        privacy.save(draft)
        write_report(draft, privacy, audit)


def merged(model: Any) -> Any:
    """The model with any adapter merged, since an adapter alone is saved without the ledger."""
    return cpu_copy(model).merge_and_unload() if hasattr(model, "peft_config") else model
