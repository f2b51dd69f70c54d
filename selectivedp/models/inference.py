"""Copies of models that are quick at reading a few tokens at a time, and are never trained."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from selectivedp.engine.forward import slow_activations
from selectivedp.engine.head import centred
from selectivedp.models import devices
from selectivedp.models.weights import cpu_copy


def for_inference(
    model: Any, device: torch.device | None = None, *, differentiable: bool = False
) -> Any:
    """A copy on `device`, with the weights that autocast would cast at each call cast once.

    A model that is not `in_full_precision` may fill its device. So its copy shares every weight but
    the output layer's, and stays where it is if it is quantised.

    Args:
        model: It is left as it is.
        device: By default the GPU, if there is one.
        differentiable: Whether the copy must pass gradients back to its inputs.
    """
    device = device or devices.default_device()
    if in_full_precision(model):
        model = centred_copy(model).requires_grad_(False)
        _convert_linear_layers(model, device, differentiable)
    else:
        model = _centred(_frozen_view(model))
    for owner, name in slow_activations(model):
        setattr(owner, name, nn.GELU(approximate="tanh"))
    is_quantised = any(map(_has_special_weights, model.modules()))
    return model.eval() if is_quantised else model.to(device).eval()


def in_full_precision(model: Any) -> bool:
    """Whether its weights are plain tensors of 32 bits or more: none is quantised or sharded."""
    return all(type(p) is nn.Parameter and p.dtype.itemsize >= 4 for p in model.parameters())


def centred_copy(model: Any) -> Any:
    """A copy whose logits of tokens are shifted to near zero, where bfloat16 tells them apart."""
    return _centred(cpu_copy(model))


def _centred(model: Any) -> Any:
    head, config = model.get_output_embeddings(), model.config.get_text_config()
    is_plain = isinstance(head, nn.Linear) and not _has_special_weights(head)
    if is_plain and not getattr(config, "final_logit_softcapping", None):
        weight = head.weight
        head.weight = nn.Parameter(centred(weight, weight.dtype), weight.requires_grad)
    return model


def _frozen_view(model: Any) -> Any:
    """A model that reads this one's weights where they are, and gives them no gradients."""
    shared: dict[int, Any] = {
        id(p): nn.Parameter(p.detach(), requires_grad=False)
        for p in model.parameters()
        if type(p) is nn.Parameter
    }
    shared |= {id(layer): layer for layer in model.modules() if _has_special_weights(layer)}
    return copy.deepcopy(model, shared)


def _has_special_weights(layer: nn.Module) -> bool:
    """As a quantised layer has, which keeps their scales beside them."""
    return any(type(p) is not nn.Parameter for p in layer.parameters(recurse=False))


def _convert_linear_layers(model: Any, device: torch.device, differentiable: bool) -> None:
    packs = device.type == "cpu" and torch.backends.mkldnn.is_available() and not differentiable
    bf16 = devices.has_fast_bf16(device)
    for owner in list(model.modules()):
        for name, layer in owner.named_children():
            if bf16 and isinstance(layer, nn.Linear | Conv1D):
                layer.weight = nn.Parameter(layer.weight.bfloat16(), requires_grad=False)
            is_plain = type(layer) in (nn.Linear, Conv1D)
            if packs and is_plain and (bf16 or layer.weight.dtype == torch.float32):
                weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
                setattr(owner, name, _Packed(weight, layer.bias))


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
