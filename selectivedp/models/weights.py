"""Picking out, checking and copying a model's weights."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from selectivedp.engine.frozen import quantised_bits
from selectivedp.engine.sharded import is_sharded
from selectivedp.models.sharding import own_part, sharded_copy


def embedding_weights(model: Any) -> set[Tensor]:
    """Those of the input, position and output embeddings."""
    layers = [module for module in model.modules() if isinstance(module, torch.nn.Embedding)]
    return {layer.weight for layer in [*layers, model.get_output_embeddings()] if layer}


def trainable_weights(model: Any, embeddings: bool = True) -> dict[str, Tensor]:
    """The weights that require gradients, by name.

    Without `embeddings` those are left out, unless nothing else is trainable.
    """
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    if embeddings:
        return weights
    left_out = embedding_weights(model)
    return {name: weight for name, weight in weights.items() if weight not in left_out} or weights


def last_linear_layer(model: Any) -> Any:
    """Of a classifier, the layer that gives the classes' logits. None if there is no linear one."""
    layers = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)]
    return layers[-1] if layers else None


def first_non_finite(weights: Mapping[str, Tensor]) -> str | None:
    """The name of a weight that holds a NaN or an infinity, if one does."""
    for name, weight in weights.items():
        values = own_part(weight).data
        if values.numel() and not all(end.isfinite() for end in values.aminmax()):
            return name
    return None


def sharing_copy(model: Any, own: Iterable[Tensor]) -> Any:
    """A copy of a model that has its `own` weights copied, and shares all the others."""
    copied = set(own)
    if is_sharded(model):
        return sharded_copy(model, copied)
    shared: list[Any] = [weight for weight in model.parameters() if weight not in copied]
    for layer in filter(quantised_bits, model.modules()):  # it keeps its weight's scales
        shared += filter(None, (getattr(layer, name, None) for name in ("quant_state", "state")))
    model = copy.deepcopy(model, {id(each): each for each in shared})
    for layer in model.modules():
        if isinstance(layer, torch.nn.RNNBase) and layer.weight_hh_l0.requires_grad:
            layer.flatten_parameters()  # cuDNN wants them in one block
    return model


def cpu_copy(model: Any) -> Any:
    """A copy of a model that never takes room on a GPU."""
    weights = {
        id(p): torch.nn.Parameter(p.detach().to("cpu", copy=True), p.requires_grad)
        for p in model.parameters()
    }
    return copy.deepcopy(model, weights).cpu()
