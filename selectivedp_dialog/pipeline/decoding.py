"""A copy of a causal model that is quick at writing a token at a time."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from selectivedp.engine import centred
from selectivedp.models import cpu_copy, for_inference


def centred_copy(model: Any) -> Any:
    """A copy whose logits are shifted to near zero, where bfloat16 can tell them apart."""
    model = cpu_copy(model)
    if not getattr(model.config, "final_logit_softcapping", None):
        head = model.get_output_embeddings()
        head.weight = nn.Parameter(centred(head.weight, head.weight.dtype))
    return model


def for_decoding(model: Any) -> Any:
    """It takes no gradients."""
    model = centred_copy(model)
    for module in list(for_inference(model).modules()):
        for name, child in module.named_children():
            packs = type(child) in (nn.Linear, Conv1D) and torch.backends.mkldnn.is_available()
            if packs and child.weight.is_cpu and child.weight.dtype == torch.bfloat16:
                setattr(module, name, _Packed(child))
    return model


class _Packed(nn.Module):
    """A linear layer in oneDNN's layout. Converting to it costs more than a few rows do."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 8)
        self.bias = None if layer.bias is None else layer.bias.detach().to(weight.dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype).contiguous()
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")
