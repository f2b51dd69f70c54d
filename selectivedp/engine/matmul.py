"""Matrix products, by the faster of torch's two CPU libraries.

In float32 torch calls MKL, which on AMD processors runs at half the speed of oneDNN.
"""

import os
from typing import Any

import torch
from torch import Tensor

# oneDNN keeps megabytes for each shape that it has seen, and every micro-batch has new ones.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")

_PREFER_ONEDNN = torch.backends.mkldnn.is_available() and "AMD" in str(
    torch.cpu.get_capabilities().get("cpu_name")
)
_SMALL = 1 << 24  # multiplications that do not repay oneDNN's set-up


def uses_onednn(left: Tensor, right: Tensor) -> bool:
    large = left.numel() * right.shape[-1] >= _SMALL
    return _PREFER_ONEDNN and large and left.is_cpu and left.dtype == torch.float32


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right + bias`, for matrices. Autograd follows `left` alone."""
    if uses_onednn(left, right):
        return _OneDNN.apply(left, right, bias)
    return left @ right if bias is None else torch.addmm(bias, left, right)


class _OneDNN(torch.autograd.Function):
    """The operator that torch.compile emits for a linear layer; it has no derivative of its own."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(right)
        return torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return product(grad, ctx.saved_tensors[0].T), None, None
