"""Adding a peft adapter to a model, and finding its layers."""

import copy
import warnings
from collections.abc import Mapping
from typing import Any

from torch import nn

from selectivedp.errors import InputError
from selectivedp.models.adapter_notes import AdapterNotes
from selectivedp.models.recurrent import is_recurrent


def has_adapter(model: Any) -> bool:
    return hasattr(model, "peft_config")


def base_of(model: Any) -> Any:
    """The transformers model, within peft's wrapper if it has one."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def adapter_config(model: Any, given: Any, lora_rank: int | None, task_type: str) -> Any:
    """The peft config that the options ask for, or None. A mapping holds a LoraConfig's fields."""
    if given is None and lora_rank is None:
        return None
    import peft

    if has_adapter(model) or is_recurrent(model):
        name = "peft_config" if lora_rank is None else "lora_rank"
        raise InputError(f"{name} needs a transformer that has no adapter yet")
    if lora_rank is not None:
        targets = _linear_layers(model)
        given = {"r": lora_rank, "lora_alpha": 2 * lora_rank, "target_modules": targets}
    try:
        config = peft.LoraConfig(**given) if isinstance(given, Mapping) else copy.deepcopy(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"peft_config is unusable: {error}") from None
    if not isinstance(config, peft.PeftConfig):
        raise InputError(f"peft_config must be a peft config, not {type(given).__name__}")
    if config.is_prompt_learning:
        raise _unmergeable()
    config.task_type = config.task_type or task_type  # or a new classifier would stay untrained
    return config


def with_adapter(model: Any, config: Any) -> Any:
    """The model, changed in place, within peft's wrapper."""
    import peft

    drawn = {model.get_parameter(name) for name in getattr(model, "drawn_weights", ())}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it right by itself
        warnings.filterwarnings("ignore", ".*tie_word_embeddings")  # merging sees to that
        try:
            adapted: Any = peft.get_peft_model(model, copy.deepcopy(config))
        except ValueError as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"the adapter does not fit this model: {reason}") from None
    names = [name for name, weight in adapted.named_parameters() if weight in drawn]
    AdapterNotes(base_weights=names).write(adapted.active_peft_config)
    return adapted


def check_mergeable(model: Any) -> None:
    """Refuse an adapter that cannot become part of the weights."""
    if not has_adapter(model):
        return
    if base_of(model) is model:
        raise InputError(
            "this model holds an adapter that transformers loaded; pass the adapter's folder as "
            "the model, or load it with peft.PeftModel.from_pretrained"
        )
    if not hasattr(model, "merge_and_unload"):
        raise _unmergeable()
    if len(model.active_adapters) > 1:
        raise InputError("a run saves one adapter, but this model has several that are active")


def adapted_layers(model: Any) -> dict[str, Any]:
    """The outermost layers that peft has wrapped, by name."""
    if not has_adapter(model):
        return {}
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils.other import AuxiliaryTrainingWrapper

    layers: dict[str, Any] = {}
    within = "."
    for name, layer in model.named_modules():
        if isinstance(layer, BaseTunerLayer | AuxiliaryTrainingWrapper) and not name.startswith(
            within
        ):
            layers[name], within = layer, f"{name}."
    return layers


def adapter_modules(model: Any) -> set[nn.Module]:
    """The modules that hold an adapter's own weights, as opposed to those of the base model."""
    if not has_adapter(model):
        return set()
    from peft.tuners.tuners_utils import BaseTunerLayer

    tuners: list[Any] = [each for each in model.modules() if isinstance(each, BaseTunerLayer)]
    bases = {each for tuner in tuners for each in tuner.get_base_layer().modules()}
    return {each for tuner in tuners for each in tuner.modules()} - bases


def _linear_layers(model: Any) -> str | list[str]:
    """LoRA's targets. Stacked experts and their router have no fast rule, so they are left out."""
    if not any(weight.dim() == 3 for weight in model.parameters()):
        return "all-linear"
    head = model.get_output_embeddings()
    layers = model.named_modules()
    return [name for name, layer in layers if isinstance(layer, nn.Linear) and layer is not head]


def _unmergeable() -> InputError:
    return InputError("this adapter cannot be merged, so it could not be saved with its ledger")
