"""Merging an adapter into the weights, a layer at a time, with the trained model left as it is."""

import copy
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from selectivedp.models.adapters import adapted_layers, base_of, has_adapter
from selectivedp.models.facts import is_large
from selectivedp.models.precision import TRAINING_DTYPE, frozen_half_dtype, is_quantised
from selectivedp.models.pretrained import quiet_transformers
from selectivedp.models.weights import cpu_copy

_LEAST_KEPT = 0.95  # of an adapter's change, for a merge in half precision to stand for it
_SAMPLED_LAYERS = 16


def is_plain(model: Any) -> bool:
    """Whether transformers can save it as it is: with no adapter, and in one precision."""
    return not has_adapter(model) and frozen_half_dtype(model) is None


def merged_dtype(model: Any) -> torch.dtype | None:
    """The type in which to write the merged model; None if no merge would be exact enough.

    float32 is exact, but would double the size of a large model in half precision.
    """
    if is_quantised(model):
        return None
    half = frozen_half_dtype(model)
    if half is None or not (has_adapter(model) and is_large(model)):
        return TRAINING_DTYPE
    return half if _share_kept(model, half) >= _LEAST_KEPT else None


def merged_weights(model: Any, dtype: torch.dtype) -> Iterator[tuple[str, Tensor]]:
    """The plain model's weights on the CPU, by name. Weights that stay tied come once."""
    base, unties = base_of(model), adapts_shared_weights(model)
    layers, seen = adapted_layers(base), set()
    prefixes = tuple(f"{name}." for name in layers)

    def converted(weight: Tensor) -> Tensor:
        own = dtype if weight.is_floating_point() else weight.dtype
        return weight.detach().to("cpu", own, copy=True).contiguous()

    for name, weight in base.state_dict(keep_vars=True).items():
        if not name.startswith(prefixes) and (unties or weight not in seen):
            seen.add(weight)
            yield name, converted(weight)
    for prefix, layer in zip(prefixes, layers.values(), strict=True):
        for name, weight in _merged_layer(layer).state_dict(prefix=prefix).items():
            yield name, converted(weight)


def merged_config(model: Any, dtype: torch.dtype) -> Any:
    """The plain model's config. Tied weights that the adapter parts are untied."""
    base = base_of(model)
    config = copy.deepcopy(base.config)
    config.dtype, config.architectures = dtype, [type(base).__name__]
    if adapts_shared_weights(model):
        config.tie_word_embeddings = config.get_text_config().tie_word_embeddings = False
    return config


def merged_copy(model: Any) -> Any:
    """The plain model in float32, on the CPU."""
    base, config = base_of(model), merged_config(model, TRAINING_DTYPE)
    weights = dict(merged_weights(model, TRAINING_DTYPE))
    with quiet_transformers():
        merged = type(base).from_pretrained(
            None, config=config, state_dict=weights, dtype=TRAINING_DTYPE, use_kernels=False
        )
    merged.name_or_path = merged.config.name_or_path = base.config.name_or_path
    if base.can_generate():
        merged.generation_config = copy.deepcopy(base.generation_config)
    return merged


def adapts_shared_weights(model: Any) -> bool:
    """Whether an adapter changes one use of a weight that has several, as tied embeddings do."""
    uses = Counter(weight for each in model.modules() for weight in each.parameters(recurse=False))
    layers = adapted_layers(model).values()
    return any(uses[weight] > 1 for layer in layers for weight in layer.parameters())


def _merged_layer(layer: nn.Module) -> Any:
    own = cpu_copy(layer).to(TRAINING_DTYPE)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*tie")
        if hasattr(own, "unload_and_optionally_merge_module"):
            return own.unload_and_optionally_merge_module(True, False, None)
        own.merge()
    return own.get_base_layer()


def _share_kept(model: Any, dtype: torch.dtype) -> float:
    """How much of the adapter's change to a sample of layers outlasts rounding to `dtype`."""
    layers = list(adapted_layers(model).values())
    kept = whole = 0.0
    for layer in layers[:: max(1, len(layers) // _SAMPLED_LAYERS)]:
        if not hasattr(layer, "base_layer"):  # a whole layer, trained beside the adapter
            continue
        pairs = layer.get_base_layer().parameters(), _merged_layer(layer).parameters()
        for stored, merged in zip(*pairs, strict=True):
            before, after = stored.detach().to("cpu", TRAINING_DTYPE), merged.detach()
            kept += float(((after.to(dtype) - before) * (after - before)).sum())
            whole += float((after - before).square().sum())
    return kept / whole if whole else 1.0
