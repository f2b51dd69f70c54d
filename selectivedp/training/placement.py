"""Readying a model for the engine: device, precision, and which parameters are trained."""

from contextlib import suppress
from functools import partial
from typing import Any

import torch

from selectivedp.engine import Engine
from selectivedp.models import default_device, embedding_weights, has_fast_bf16
from selectivedp.processes import Processes
from selectivedp.training.options import Options


def place(model: Any, processes: Processes) -> None:
    """Move the model to its device, in full precision, since small updates vanish in half.

    Every process then has the leader's weights.
    """
    if model.device.type != "cuda":
        model.to(default_device())
    if model.dtype.itemsize < 4:
        model.float()
    for parameter in model.parameters():
        processes.copy_(parameter.data)


def engine_for(
    model: Any, options: Options, processes: Processes, train_embeddings: bool = True
) -> Engine:
    """Dropout stays off: its masks would tie a unit's gradient to its place in the batch."""
    frozen = set() if train_embeddings else _embeddings(model)
    engine = partial(Engine, model.eval(), frozen=frozen, processes=processes)
    if options.bf16 is None and has_fast_bf16(model.device) and model.dtype == torch.float32:
        with suppress(RuntimeError):  # a few models, such as DeBERTa v1, do not run in bfloat16
            return engine(bf16=True)
    return engine(bf16=bool(options.bf16))


def _embeddings(model: Any) -> set[torch.Tensor]:
    """The trainable input and output embeddings, unless nothing else is trainable."""
    weights = embedding_weights(model)
    trainable = {parameter for parameter in model.parameters() if parameter.requires_grad}
    return trainable & weights if trainable - weights else set()
