"""The ledger that a model carries in its config, and an adapter in its own."""

from typing import Any

from selectivedp.accounting import Ledger, Mechanism
from selectivedp.models.adapter_notes import AdapterNotes

CONFIG_KEY = "privacy_ledger"
_IS_ENTERED = "_ledger_is_in_the_model"  # set on a peft config, which does not save it


def model_ledger(model: Any) -> Ledger:
    """The training that a model has had, with that of any adapter that was loaded onto it.

    It lives in the config, so every copy carries it.
    """
    own = config_ledger(model.config).entries
    entries = list(own)
    for adapter in _adapters(model):
        if not getattr(adapter, _IS_ENTERED, False):
            notes = AdapterNotes.read(adapter)
            brought = _entries(notes.ledger)
            is_on_its_base = brought[: notes.base_entries] == own
            entries += brought[notes.base_entries :] if is_on_its_base else brought
    return Ledger(entries)


def set_model_ledger(model: Any, ledger: Ledger) -> None:
    """Replace it. `ledger` must begin with all that `model_ledger` gave."""
    base_entries = len(config_ledger(model.config).entries)
    for adapter in _adapters(model):
        notes = AdapterNotes.read(adapter)
        if not getattr(adapter, _IS_ENTERED, False):
            notes.base_entries = base_entries
        notes.ledger = ledger.to_dict()
        notes.write(adapter)
        setattr(adapter, _IS_ENTERED, True)
    setattr(model.config, CONFIG_KEY, ledger.to_dict())


def config_ledger(config: Any) -> Ledger:
    """The ledger in a model's config, without that of an adapter that was loaded since."""
    return Ledger(_entries(getattr(config, CONFIG_KEY, None)))


def _adapters(model: Any) -> list[Any]:
    return list(getattr(model, "peft_config", {}).values())


def _entries(stored: dict[str, Any] | None) -> tuple[Mechanism, ...]:
    return () if stored is None else Ledger.from_dict(stored).entries
