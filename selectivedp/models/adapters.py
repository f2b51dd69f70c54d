"""Adding a peft adapter to a model, and merging it back in."""

import copy
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from selectivedp.errors import InputError
from selectivedp.models.recurrent import is_recurrent
from selectivedp.models.weights import cpu_copy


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
        given = {"r": lora_rank, "lora_alpha": 2 * lora_rank, "target_modules": "all-linear"}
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

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it right by itself
        warnings.filterwarnings("ignore", ".*tie_word_embeddings")  # `merge` sees to that
        try:
            return peft.get_peft_model(model, copy.deepcopy(config))
        except ValueError as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"the adapter does not fit this model: {reason}") from None


def check_mergeable(model: Any) -> None:
    """Refuse an adapter that cannot become part of the weights."""
    if has_adapter(model) and not hasattr(model, "merge_and_unload"):
        raise _unmergeable()


def adapts_shared_weights(model: Any) -> bool:
    """Whether an adapter changes one use of a weight that has several, as tied embeddings do."""
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils.other import AuxiliaryTrainingWrapper

    shared, kinds = _shared_weights(model), (BaseTunerLayer, AuxiliaryTrainingWrapper)
    adapted: list[Any] = [each for each in model.modules() if isinstance(each, kinds)]
    return any(weight in shared for layer in adapted for weight in layer.parameters())


def merge(model: Any) -> Any:
    """A plain copy on the CPU, with the adapter merged. Tied weights that it parts are untied."""
    model = cpu_copy(model)
    unties = adapts_shared_weights(model)
    if unties:
        _untie(model)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*tie")
        merged = model.merge_and_unload()
    if unties:
        for config in (merged.config, merged.config.get_text_config()):
            config.tie_word_embeddings = False
    return merged


def _shared_weights(model: Any) -> set[torch.Tensor]:
    uses = Counter(weight for each in model.modules() for weight in each.parameters(recurse=False))
    return {weight for weight, count in uses.items() if count > 1}


def _untie(model: Any) -> None:
    """Give each use of a shared weight a copy of its own."""
    shared = _shared_weights(model)
    for module in model.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            if weight in shared:
                setattr(module, name, nn.Parameter(weight.detach().clone(), weight.requires_grad))


def _unmergeable() -> InputError:
    return InputError("this adapter cannot be merged, so it could not be saved with its ledger")
