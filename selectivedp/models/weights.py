"""Picking out, checking and copying a model's weights."""

import copy
from typing import Any

import torch


def embedding_weights(model: Any) -> set[torch.Tensor]:
    """Those of the input, position and output embeddings."""
    layers = [module for module in model.modules() if isinstance(module, torch.nn.Embedding)]
    return {layer.weight for layer in [*layers, model.get_output_embeddings()] if layer}


def cpu_copy(model: Any) -> Any:
    """A copy of a model that never takes room on a GPU."""
    weights = {
        id(p): torch.nn.Parameter(p.detach().to("cpu", copy=True), p.requires_grad)
        for p in model.parameters()
    }
    return copy.deepcopy(model, weights).cpu()
