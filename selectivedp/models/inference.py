"""Copies of models that are quick at reading a few tokens at a time, and are never trained."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from selectivedp.engine.forward import slow_activations
from selectivedp.engine.head import centred
from selectivedp.models import devices
from selectivedp.models.weights import cpu_copy


def for_inference(model: Any, *, differentiable: bool = False) -> Any:
    """A copy on the device, with the weights that autocast would cast at each call cast once.

    Only a `differentiable` one passes gradients back to its inputs.
    """
    model, device = centred_copy(model), devices.default_device()
    for owner, name in slow_activations(model):
        setattr(owner, name, nn.GELU(approximate="tanh"))
    packs = device.type == "cpu" and torch.backends.mkldnn.is_available() and not differentiable
    bf16 = devices.has_fast_bf16(device)
    for owner in list(model.modules()):
        for name, layer in owner.named_children():
            if bf16 and isinstance(layer, nn.Linear | Conv1D):
                layer.weight = nn.Parameter(layer.weight.detach().bfloat16())
            is_plain = type(layer) in (nn.Linear, Conv1D)
            if packs and is_plain and (bf16 or layer.weight.dtype == torch.float32):
                weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
                setattr(owner, name, _Packed(weight, layer.bias))
    return model.to(device).eval().requires_grad_(False)


def centred_copy(model: Any) -> Any:
    """A copy whose logits of tokens are shifted to near zero, where bfloat16 tells them apart."""
    model = cpu_copy(model)
    head, config = model.get_output_embeddings(), model.config.get_text_config()
    if head is not None and not getattr(config, "final_logit_softcapping", None):
        head.weight = nn.Parameter(centred(head.weight, head.weight.dtype))
    return model


class _Packed(nn.Module):
    """A linear layer in oneDNN's layout. Converting to it costs more than a few rows do."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        # Detached, or oneDNN prepares for training, with a kernel that is 300 times slower.
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 8)
        self.bias = None if bias is None else bias.detach().to(weight.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Packed, (self.weight, self.bias)

    @property
    def weight(self) -> Tensor:
        """For pickling, and for the few models that read it themselves."""
        return self._packed.to_dense()

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self._packed.dtype).contiguous()
        return torch.ops.mkldnn._linear_pointwise(x, self._packed, self.bias, "none", [], "")
