"""Readying a model for the engine: its device and its precision."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from selectivedp.engine import Engine
from selectivedp.engine.forward import blocks_of
from selectivedp.engine.memory import is_out_of_memory
from selectivedp.engine.sharded import is_sharded
from selectivedp.errors import InputError
from selectivedp.models import devices
from selectivedp.models.precision import (
    frozen_half_dtype,
    is_quantised,
    keep_quantised_layout,
    widen_trained_weights,
)
from selectivedp.models.recurrent import is_recurrent
from selectivedp.models.sharding import shard
from selectivedp.processes import Processes

ONE_DEVICE = (
    "each process trains on one device. For a model that does not fit it, load it in 4 bits, or "
    "shard it with fsdp under torchrun"
)


def check_placeable(model: Any, processes: Processes, shards: bool) -> None:
    """Refuse a model that `place` could not ready."""
    if is_sharded(model):
        raise InputError("this model is sharded already; pass a whole one, and the option fsdp")
    spread = set(map(str, (getattr(model, "hf_device_map", None) or {}).values()))
    held_on = {weight.device for weight in model.parameters()}
    if "disk" in spread or len(spread) > 1 or len(held_on) > 1 or torch.device("meta") in held_on:
        raise InputError(f"this model's device_map spreads or offloads it, but {ONE_DEVICE}")
    if getattr(model, "is_quantized", False) and not is_quantised(model):
        raise InputError("of quantised models, only bitsandbytes' 4 and 8 bits can be trained")
    if not shards:
        return
    if processes.count == 1:
        raise InputError("fsdp shards a model over several processes; start them with torchrun")
    if is_quantised(model):
        raise InputError("fsdp cannot shard a quantised model; load it in bfloat16")
    if not blocks_of(model):
        raise InputError("fsdp needs a transformer, whose blocks it gathers one at a time")


def place(model: Any, processes: Processes, use_cpu: bool = False, shards: bool = False) -> None:
    """Move the model to its device, with what is trained in float32, and perhaps shard it.

    A model that is on an accelerator stays there. Every process gets the leader's weights.
    """
    device = model.device if model.device.type != "cpu" else devices.default_device()
    if use_cpu:
        device = torch.device("cpu")
    if not shards and model.device != device:
        model.to(device)
    widen_trained_weights(model)
    keep_quantised_layout(model)
    if hasattr(model, "reset_kernels"):  # a fused kernel from the hub has no rule in the engine
        model.reset_kernels()
    if processes.count > 1:
        for parameter in model.parameters():
            shared = parameter.data.to(device)
            processes.copy_(shared)
            parameter.data.copy_(shared)
    if shards:
        shard(model, processes, device)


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
    suits_bf16 = model.dtype != torch.float64 and frozen_half_dtype(model) != torch.float16
    if bf16 is None and devices.has_fast_bf16(model.device) and suits_bf16:
        try:
            return engine(bf16=True)
        except RuntimeError as error:  # a few models, such as DeBERTa v1, do not run in bfloat16
            if is_out_of_memory(error):
                raise
    return engine(bf16=bool(bf16))
