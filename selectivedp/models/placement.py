"""Readying a model for the engine: its device and its precision."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor

from selectivedp.engine import Engine
from selectivedp.errors import InputError
from selectivedp.models import devices
from selectivedp.models.loading import TRAINING_DTYPE
from selectivedp.models.recurrent import is_recurrent
from selectivedp.processes import Processes


def place(model: Any, processes: Processes, use_cpu: bool = False) -> None:
    """Move the model to its device, in full precision. Every process gets the leader's weights."""
    if use_cpu:
        model.cpu()
    elif model.device.type != "cuda":
        model.to(devices.default_device())
    if model.dtype.itemsize < TRAINING_DTYPE.itemsize:
        model.to(TRAINING_DTYPE)
    for parameter in model.parameters():
        processes.copy_(parameter.data)


def enable_checkpointing(model: Any) -> None:
    """Have each block computed twice, to save memory."""
    if is_recurrent(model):
        raise InputError("gradient_checkpointing does not apply to a recurrent model")
    renamed = getattr(model, "activation_checkpointing_enable", None)  # during transformers 5
    (renamed or model.gradient_checkpointing_enable)()


def engine_for(
    model: Any, trained: Iterable[Tensor], bf16: bool | None, processes: Processes
) -> Engine:
    """An engine for the `trained` weights; by default in bfloat16 where that is fast.

    Dropout stays off: its masks would tie a unit's gradient to its place in the batch.
    """
    frozen = {weight for weight in model.parameters() if weight.requires_grad} - set(trained)
    engine = partial(Engine, model.eval(), frozen=frozen, processes=processes)
    if bf16 is None and devices.has_fast_bf16(model.device) and model.dtype == torch.float32:
        with suppress(RuntimeError):  # a few models, such as DeBERTa v1, do not run in bfloat16
            return engine(bf16=True)
    return engine(bf16=bool(bf16))
