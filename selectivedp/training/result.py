"""What training returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selectivedp.attacks import Audit
from selectivedp.errors import InputError
from selectivedp.models import model_ledger
from selectivedp.report import PrivacyReport
from selectivedp.training.saving import save_folder


@dataclass(frozen=True)
class TrainResult:
    """A plain transformers model, its guarantee, and held-out figures if there was any data.

    `lost_steps` are in the ledger but not in the weights, because the run was interrupted.
    """

    model: Any
    tokenizer: Any
    privacy: PrivacyReport
    metrics: dict[str, float]
    audit: Audit | None = None
    lost_steps: int = 0

    def save(self, folder: Path) -> None:
        """Write the model's folder, over any files of the same names."""
        if model_ledger(self.model).entries != self.privacy.phases:
            raise InputError(
                "the model has been trained since, so this report does not hold for it"
            )
        save_folder(folder, self.model, self.tokenizer, self.privacy, self.audit)

    def __str__(self) -> str:
        lines = []
        for name in (key[: -len("_after")] for key in self.metrics if key.endswith("_after")):
            form = ".1%" if name == "accuracy" else ".2f"
            before, after = (format(self.metrics[f"{name}_{w}"], form) for w in ("before", "after"))
            lines.append(f"Held-out {name.replace('_', ' ')}: {before} before, {after} after.")
        if self.lost_steps:
            lines.append(f"Steps lost to interruptions, and still counted: {self.lost_steps:,}.")
        return "\n\n".join(
            str(part) for part in ("\n".join(lines), self.privacy, self.audit) if part
        )
