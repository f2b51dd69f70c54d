"""Writing a trained model's folder."""

from pathlib import Path
from typing import Any

from selectivedp.accounting import Guarantee
from selectivedp.attacks import Audit
from selectivedp.errors import InputError
from selectivedp.files import StrPath, atomic_files
from selectivedp.models import model_ledger, plain_model, save_model
from selectivedp.report import PrivacyReport
from selectivedp.report.html import write_report


def save(
    folder: StrPath, model: Any, tokenizer: Any, guarantee: Guarantee, audit: Audit | None = None
) -> None:
    """Write a plain transformers folder, with privacy.json, a model card and report.html.

    Nothing arrives unless the model, loaded again, gives the trained one's outputs. The weights
    arrive last, so they never stand beside an older ledger.

    Args:
        folder: Files of the same names in it are replaced.
        model: Its ledger must be the guarantee's. An adapter is merged.
        tokenizer: The model's.
        guarantee: What `fit` returned for the model.
        audit: What `audit` returned for it, if that was run.
    """
    if model_ledger(model).entries != guarantee.phases:
        raise InputError("the model has been trained since, so this report does not hold for it")
    folder, privacy = Path(folder), PrivacyReport.of(guarantee)
    with atomic_files(folder) as draft:
        save_model(plain_model(model), tokenizer, draft)
        privacy.save(draft)
        write_report(draft, privacy, audit)
        (folder / "audit.json").unlink(missing_ok=True)  # it would be of older weights
