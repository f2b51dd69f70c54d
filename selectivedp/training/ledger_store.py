"""Keeping the ledger with the model that it describes, and on disk."""

import json
from pathlib import Path
from typing import Any

from selectivedp.accounting import Ledger, Mechanism
from selectivedp.files import write_text

CONFIG_KEY = "privacy_ledger"
FILE_NAME = "ledger.json"


def model_ledger(model: Any) -> Ledger:
    """The training that a model has had. It lives in the config, so every copy carries it."""
    stored = getattr(model.config, CONFIG_KEY, None)
    return Ledger() if stored is None else Ledger.from_dict(stored)


class LedgerStore:
    """A model's ledger, written to its config and to `folder`, if any, at each reservation."""

    def __init__(self, model: Any, folder: Path | None) -> None:
        self.ledger = model_ledger(model)
        self._config, self._folder = model.config, folder

    def open(self, planned: Mechanism) -> None:
        """Start a phase's entry, with no steps yet."""
        self.ledger.open(planned.name, planned.sees, planned.sample_rate, planned.noise_multiplier)

    def reserve(self) -> None:
        """Count one step. If this fails, the step must not be taken."""
        self.ledger.reserve()
        stored = self.ledger.to_dict()
        setattr(self._config, CONFIG_KEY, stored)
        if self._folder is not None:
            write_text(self._folder / FILE_NAME, json.dumps(stored, indent=2) + "\n")
