"""The ledger that a model carries in its config."""

from typing import Any

from selectivedp.accounting import Ledger

CONFIG_KEY = "privacy_ledger"


def model_ledger(model: Any) -> Ledger:
    """The training that a model has had. It lives in the config, so every copy carries it."""
    stored = getattr(model.config, CONFIG_KEY, None)
    return Ledger() if stored is None else Ledger.from_dict(stored)


def set_model_ledger(model: Any, ledger: Ledger) -> None:
    setattr(model.config, CONFIG_KEY, ledger.to_dict())
