"""A stock model's own settings, chosen for speed and undone afterwards."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from selectivedp.engine.frozen import Dequantising, quantised_bits

_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
SHORT_ROW = 256  # tokens

Context = AbstractContextManager[Any]


@contextmanager
def swapped(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name, None)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def attention_kernels(device: torch.device, dtype: torch.dtype | None, width: int) -> Context:
    """A CPU's fused bfloat16 attention is several times slower than products on short rows."""
    short = device.type == "cpu" and dtype is not None and width <= SHORT_ROW
    return sdpa_kernel([SDPBackend.MATH]) if short else attention_for_any_shape()


def attention_for_any_shape() -> Context:
    """All kernels but cuDNN's, which plans anew for each shape."""
    return sdpa_kernel(_ATTENTION)


def slow_activations(model: nn.Module) -> list[tuple[nn.Module, str]]:
    """Where the model has GPT-2's GELU of eight operations, which torch's own does in one."""
    return [
        (module, name)
        for module in model.modules()
        for name, child in module.named_children()
        if type(child).__name__ == "NewGELUActivation"
    ]


@contextmanager
def tuned(model: nn.Module) -> Iterator[None]:
    """A slow GELU gives way to torch's, and only `checkpointed` checkpoints.

    Quantised layers are `Dequantising`.
    """
    with ExitStack() as stack:
        for module in list(model.modules()):
            if getattr(module, "gradient_checkpointing", False) is True:
                stack.enter_context(swapped(module, "gradient_checkpointing", False))
            for name, layer in list(module.named_children()):
                if quantised_bits(layer):
                    stack.enter_context(swapped(module, name, Dequantising(layer)))
        for owner, name in slow_activations(model):
            stack.enter_context(swapped(owner, name, nn.GELU(approximate="tanh")))
        allow = torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp  # it governs the CPU too
        stack.callback(allow, torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed())
        allow(True)
        yield


@contextmanager
def uncast_adapter_inputs(model: nn.Module) -> Iterator[None]:
    """peft widens an adapter's input to float32, which mixed precision would only cast back."""
    with ExitStack() as stack:
        for layer in model.modules():
            if getattr(layer, "cast_input_dtype_enabled", False):
                stack.enter_context(swapped(layer, "cast_input_dtype_enabled", False))
        yield


def blocks_of(model: nn.Module) -> list[nn.Module]:
    """A transformer's repeated blocks, each of which can be checkpointed or sharded."""
    return [
        module
        for module in model.modules()
        if any(kind.__name__ == "GradientCheckpointingLayer" for kind in type(module).__mro__)
    ]


def checkpointing_layers(model: nn.Module) -> list[nn.Module]:
    """The blocks for which the user has turned on transformers' gradient checkpointing."""
    return [block for block in blocks_of(model) if block.gradient_checkpointing is True]


@contextmanager
def checkpointed(layers: list[nn.Module], replay: Callable[[], Context]) -> Iterator[None]:
    """Have these blocks computed again in the backward pass, inside `replay()`.

    transformers checkpoints only a block in training mode, so each is in it until it starts.
    """

    def run(layer: nn.Module, training: bool, function: Any, *args: Any, **kwargs: Any) -> Any:
        def block(*args: Any, **kwargs: Any) -> Any:
            with swapped(layer, "training", training):
                return function(*args, **kwargs)

        def contexts() -> tuple[Context, Context]:
            return nullcontext(), replay()

        return checkpoint(block, *args, use_reentrant=False, context_fn=contexts, **kwargs)

    with ExitStack() as stack:
        for layer in layers:
            function = partial(run, layer, layer.training)
            stack.enter_context(swapped(layer, "_gradient_checkpointing_func", function))
            stack.enter_context(swapped(layer, "gradient_checkpointing", True))
            stack.enter_context(swapped(layer, "training", True))
        yield
