"""Training float32 weights within a model whose frozen weights are in half precision."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from selectivedp.engine.frozen import quantised_bits
from selectivedp.engine.precision import is_half
from selectivedp.models.adapters import adapter_modules

TRAINING_DTYPE = torch.float32  # small updates vanish in half precision


def is_quantised(model: Any) -> bool:
    return any(map(quantised_bits, model.modules()))


def frozen_half_dtype(model: Any) -> torch.dtype | None:
    """bfloat16 or float16, if the model has frozen weights of that type."""
    frozen = (weight for weight in model.parameters() if not weight.requires_grad)
    return next((weight.dtype for weight in frozen if is_half(weight)), None)


def widen_trained_weights(model: Any) -> None:
    """Turn the weights that require gradients to float32, and leave the others as they are.

    peft casts the inputs and outputs of an adapter. Any other trained layer gets hooks to do so.
    """
    half = frozen_half_dtype(model)
    if half is None and not is_quantised(model):
        if any(map(is_half, model.parameters())):
            model.to(TRAINING_DTYPE)
            model.config.dtype = TRAINING_DTYPE
        return
    head, within_adapters = model.get_output_embeddings(), adapter_modules(model)
    gives_logits = set() if head is None else set(head.modules())
    for layer in model.modules():
        own = list(layer.parameters(recurse=False))
        if not any(weight.requires_grad for weight in own):
            continue
        for weight in filter(is_half, own):
            weight.data = weight.data.to(TRAINING_DTYPE)
        has_hooks = _widen_inputs in layer._forward_pre_hooks.values()
        if half is not None and layer not in within_adapters and not has_hooks:
            layer.register_forward_pre_hook(_widen_inputs)
            if layer not in gives_logits:
                layer.register_forward_hook(_NarrowOutput(half))


def keep_quantised_layout(model: Any) -> None:
    """On some CPUs bitsandbytes repacks 4-bit weights for inference, past which none can train."""
    for layer in model.modules():
        if getattr(layer, "support_avx512bf16_for_cpu", False):
            layer.state_dict()  # which undoes any repacking
            layer.support_avx512bf16_for_cpu = False


def _widen_inputs(layer: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(x.to(TRAINING_DTYPE) if torch.is_tensor(x) and is_half(x) else x for x in inputs)


@dataclass(frozen=True)
class _NarrowOutput:
    dtype: torch.dtype

    def __call__(self, layer: nn.Module, inputs: Any, output: Any) -> Any:
        return output.to(self.dtype) if isinstance(output, Tensor) else output
