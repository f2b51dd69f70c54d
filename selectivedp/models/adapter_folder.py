"""An adapter's own folder, which peft loads onto the base model."""

import copy
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.torch import save_file
from transformers import AutoConfig

from selectivedp.errors import InputError
from selectivedp.files import StrPath
from selectivedp.models.adapter_notes import AdapterNotes
from selectivedp.models.adapters import adapter_modules, base_of
from selectivedp.models.ledger import config_ledger
from selectivedp.models.precision import TRAINING_DTYPE, frozen_half_dtype
from selectivedp.models.pretrained import from_pretrained
from selectivedp.models.weights import embedding_weights

FOLDER = "adapter"
WEIGHTS = "adapter_model.safetensors"
_CONFIG = "adapter_config.json"


class StoredAdapter(NamedTuple):
    """A saved adapter, with the name of its base model and the options to load that with."""

    folder: Path
    base: str
    base_options: dict[str, Any]
    is_classifier: bool
    embedding_rows: int | None

    @classmethod
    def find(cls, source: StrPath) -> "StoredAdapter | None":
        """The adapter in a folder, or in a run's output that has no merged model."""
        folders = [
            each for each in (Path(source), Path(source, FOLDER)) if (each / _CONFIG).exists()
        ]
        if not folders or Path(source, "config.json").exists():
            return None
        import peft

        try:
            config = peft.PeftConfig.from_pretrained(str(folders[0]))
        except (TypeError, ValueError, KeyError):
            raise InputError(f"{folders[0] / _CONFIG} is damaged") from None
        if not config.base_model_name_or_path:
            raise InputError(
                f"the adapter in {folders[0]} names no base model; load it onto that model with "
                "peft.PeftModel.from_pretrained, and pass the result"
            )
        options: dict[str, Any] = {"revision": config.revision} if config.revision else {}
        notes = AdapterNotes.read(config)
        options |= notes.base_options
        is_classifier = "labels" in options or config.task_type == "SEQ_CLS"
        if labels := options.pop("labels", None):
            options["id2label"] = dict(enumerate(labels))
            options["label2id"] = {name: index for index, name in enumerate(labels)}
        return cls(
            folders[0], config.base_model_name_or_path, options, is_classifier, notes.embedding_rows
        )

    def loaded_onto(self, base: Any) -> Any:
        """The base model with this adapter, ready to be trained again."""
        import peft

        if self.embedding_rows:
            base.resize_token_embeddings(self.embedding_rows, mean_resizing=False)
        try:
            return peft.PeftModel.from_pretrained(
                base, str(self.folder), is_trainable=True, torch_device="cpu"
            )
        except Exception as error:  # peft and each weight format raise their own kinds
            reason = str(error).strip().partition("\n")[0]
            raise InputError(f"cannot load the adapter in {self.folder}: {reason}") from error


def write_adapter(model: Any, folder: Path) -> None:
    """Write the active adapter, with every weight of the base model that has been changed."""
    import peft

    config, base = copy.deepcopy(model.active_peft_config), base_of(model)
    notes = AdapterNotes.read(config)
    notes.base_options, notes.base_weights = _base_options(base), _changed_weights(model, notes)
    config.auto_mapping = {"base_model_class": type(base).__name__}
    config.auto_mapping["parent_library"] = type(base).__module__
    config.inference_mode = True
    if has_unsaved_base(model):
        config.base_model_name_or_path = None
    if _has_new_tokens(base):
        notes.embedding_rows = base.config.get_text_config().vocab_size
    notes.write(config)
    config.save_pretrained(str(folder))

    weights = peft.get_peft_model_state_dict(
        model, adapter_name=model.active_adapter, save_embedding_layers=False
    )
    weights |= {name: model.get_parameter(name) for name in notes.base_weights}
    copies = {
        name: each.detach().to("cpu", copy=True).contiguous() for name, each in weights.items()
    }
    save_file(copies, folder / WEIGHTS, {"format": "pt"})


def _changed_weights(model: Any, notes: AdapterNotes) -> list[str]:
    """Those trained beside the adapter, now or earlier, and embeddings that were resized."""
    own = {weight for layer in adapter_modules(model) for weight in layer.parameters(recurse=False)}
    resized = embedding_weights(model) if _has_new_tokens(base_of(model)) else set()
    return [
        name
        for name, weight in model.named_parameters()
        if weight not in own and ".modules_to_save." not in name
        if weight.requires_grad or weight in resized or name in notes.base_weights
    ]


def has_unsaved_base(model: Any) -> bool:
    """Whether the base model has had training that the one stored under its name has not."""
    stored = _stored_config(base_of(model))
    entries = 0 if stored is None else len(config_ledger(stored).entries)
    return AdapterNotes.read(model.active_peft_config).base_entries > entries


def _has_new_tokens(base: Any) -> bool:
    stored, own = _stored_config(base), base.config.get_text_config()
    return stored is not None and stored.get_text_config().vocab_size != own.vocab_size


def _stored_config(base: Any) -> Any:
    if base.config.name_or_path:
        with suppress(InputError):
            return from_pretrained(AutoConfig, base.config.name_or_path, "model")
    return None


def _base_options(base: Any) -> dict[str, Any]:
    dtype = frozen_half_dtype(base) or TRAINING_DTYPE
    options: dict[str, Any] = {"dtype": str(dtype).removeprefix("torch.")}
    if quantisation := getattr(base.config, "quantization_config", None):
        options["quantization_config"] = dict(
            getattr(quantisation, "to_dict", lambda: quantisation)()
        )
    if "Classification" in type(base).__name__:
        options["labels"] = [name for _, name in sorted(base.config.id2label.items())]
    return options
