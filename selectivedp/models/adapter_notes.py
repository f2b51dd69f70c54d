"""What an adapter carries about its own training.

peft drops unknown keys from adapter_config.json. It keeps all that stands in `auto_mapping`, if the
adapter has a `task_type`.
"""

from dataclasses import asdict, dataclass, field
from typing import Any

from selectivedp.errors import InputError
from selectivedp.versioned import check_format

FORMAT_VERSION = 1
_KEY = "selectivedp"


@dataclass
class AdapterNotes:
    """An adapter's ledger, and what is needed to make its base model again.

    Attributes:
        ledger: All training that the adapter depends on, as `Ledger.to_dict` gives it.
        base_entries: How many of its first entries were in the base model's own ledger.
        base_options: For the base model's `from_pretrained`: its precision, and its classes.
        base_weights: Weights of the base model that differ from the stored ones, by name.
        embedding_rows: The size of its vocabulary, if that was changed.
    """

    ledger: dict[str, Any] | None = None
    base_entries: int = 0
    base_options: dict[str, Any] = field(default_factory=dict)
    base_weights: list[str] = field(default_factory=list)
    embedding_rows: int | None = None

    @classmethod
    def read(cls, peft_config: Any) -> "AdapterNotes":
        stored = (peft_config.auto_mapping or {}).get(_KEY)
        if stored is None:
            return cls()
        check_format(stored, FORMAT_VERSION, "adapter_config.json")
        try:
            return cls(**{key: stored[key] for key in stored if key != "format_version"})
        except TypeError:
            raise InputError("adapter_config.json is damaged") from None

    def write(self, peft_config: Any) -> None:
        stored = {"format_version": FORMAT_VERSION, **asdict(self)}
        peft_config.auto_mapping = (peft_config.auto_mapping or {}) | {_KEY: stored}
