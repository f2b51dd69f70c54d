"""Readying a model for the engine: device, precision, and which parameters are trained."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from selectivedp.devices import default_device, has_fast_bf16
from selectivedp.engine import Engine
from selectivedp.training.options import Options


def place(model: Any) -> None:
    """Move the model to its device, in full precision, since small updates vanish in half."""
    if model.device.type != "cuda":
        model.to(default_device())
    if model.dtype.itemsize < 4:
        model.float()


def rate_scale(model: Any) -> float:
    """Default rates suit GPT-2's weights, of size 0.1; a model with smaller ones gets less.

    Adapters, and toy models that have everything to learn, keep the full rate.
    """
    if hasattr(model, "peft_config") or model.num_parameters() < 10_000_000:
        return 1.0
    sizes = [p.detach()[:64].square().mean().sqrt() for p in model.parameters() if p.dim() == 2]
    return min(1.0, max(0.05, round(float(torch.stack(sizes).median()) / 0.1, 2)))


@contextmanager
def engine_for(model: Any, options: Options, train_embeddings: bool = True) -> Iterator[Engine]:
    """Dropout stays off: its masks would tie a unit's gradient to its place in the batch."""
    bf16 = options.bf16
    if bf16 is None:
        bf16 = has_fast_bf16(model.device) and model.dtype == torch.float32
    frozen = set() if train_embeddings else _embeddings(model)
    for parameter in frozen:
        parameter.requires_grad_(False)
    try:
        yield Engine(model.eval(), bf16=bf16)
    finally:
        for parameter in frozen:
            parameter.requires_grad_(True)


def _embeddings(model: Any) -> set[torch.Tensor]:
    """The trainable input and output embeddings, unless nothing else is trainable."""
    layers = [module for module in model.modules() if isinstance(module, torch.nn.Embedding)]
    weights = {layer.weight for layer in [*layers, model.get_output_embeddings()]}
    trainable = {parameter for parameter in model.parameters() if parameter.requires_grad}
    return trainable & weights if trainable - weights else set()
