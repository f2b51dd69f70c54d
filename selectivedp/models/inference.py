"""Copies of models that are quick at reading a few tokens at a time, and are never trained."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from selectivedp.engine.forward import slow_activations
from selectivedp.engine.head import centred
from selectivedp.models import devices
from selectivedp.models.int8 import convert_to_int8, weight_of
from selectivedp.models.padding import where_needed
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
    return _converted(inference_view(model), device or devices.default_device(), differentiable)


def for_scanning(view: Any, tokenizer: Any, device: torch.device | None = None) -> Any:
    """As `for_inference`, from an `inference_view`, and in int8 wherever that suits the model."""
    device = device or devices.default_device()
    if device.type == "cpu" and in_full_precision(view) and convert_to_int8(view, tokenizer):
        return _with_own_weights(view, device)
    return _converted(view, device, differentiable=False)


def inference_view(model: Any) -> Any:
    """A model that reads this one's weights where they are, and gives them no gradients."""
    shared: dict[int, Any] = {
        id(p): nn.Parameter(p.detach(), requires_grad=False)
        for p in model.parameters()
        if type(p) is nn.Parameter
    }
    shared |= {id(layer): layer for layer in model.modules() if _has_special_weights(layer)}
    view = _centred(copy.deepcopy(model, shared))
    for owner, name in slow_activations(view):
        setattr(owner, name, nn.GELU(approximate="tanh"))
    return view.eval()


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


def _has_special_weights(layer: nn.Module) -> bool:
    """As a quantised layer has, which keeps their scales beside them."""
    return any(type(p) is not nn.Parameter for p in layer.parameters(recurse=False))


def _converted(view: Any, device: torch.device, differentiable: bool) -> Any:
    if not in_full_precision(view):
        is_quantised = any(map(_has_special_weights, view.modules()))
        return view if is_quantised else view.to(device)
    packs = device.type == "cpu" and torch.backends.mkldnn.is_available() and not differentiable
    bf16 = devices.has_fast_bf16(device)
    for owner in list(view.modules()):
        for name, layer in owner.named_children():
            if bf16 and isinstance(layer, nn.Linear | Conv1D):
                layer.weight = nn.Parameter(layer.weight.bfloat16(), requires_grad=False)
            is_plain = type(layer) in (nn.Linear, Conv1D)
            if packs and is_plain and (bf16 or layer.weight.dtype == torch.float32):
                layer.cpu()
                setattr(owner, name, _Packed(weight_of(layer), layer.bias))
    return _with_own_weights(view, device)


def _with_own_weights(view: Any, device: torch.device) -> Any:
    """Training the original then leaves it as it is."""
    for weight in view.parameters():
        weight.data = weight.data.to(device, copy=True)
    return view.to(device)


class _Packed(nn.Module):
    """A linear layer in oneDNN's layout. Converting to it costs more than a few rows do."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        # Detached, or oneDNN prepares for training, with a kernel that is 300 times slower.
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 8)
        self.bias = None if bias is None else bias.detach().to(weight.dtype, copy=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Packed, (self.weight, self.bias)

    @property
    def weight(self) -> Tensor:
        """For pickling, and for the few models that read it themselves."""
        return self._packed.to_dense()

    def forward(self, x: Tensor) -> Tensor:
        return where_needed(self._product, x)

    def _product(self, x: Tensor) -> Tensor:
        x = x.to(self._packed.dtype).contiguous()
        return torch.ops.mkldnn._linear_pointwise(x, self._packed, self.bias, "none", [], "")
