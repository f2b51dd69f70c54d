"""Multiplying by weights that are stored in another form than the one that is computed with.

Such a weight is converted at each use, forward and backward, so that no copy of it is kept.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from selectivedp.engine.matmul import product


def converted_product(left: Tensor, right: Callable[[], Tensor], bias: Tensor | None) -> Tensor:
    """`left @ right() + bias`, for matrices. Autograd follows `left` alone."""
    return _Converted.apply(left, right, bias)


class _Converted(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Callable[[], Tensor], bias: Tensor | None) -> Tensor:
        ctx.right = right
        return product(left, right(), bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return product(grad, ctx.right().T), None, None


def quantised_bits(layer: nn.Module) -> int | None:
    """4 or 8 for a linear layer of bitsandbytes; else None."""
    if not isinstance(layer, nn.Linear):
        return None
    return {"Params4bit": 4, "Int8Params": 8}.get(type(layer.weight).__name__)


class Dequantising(nn.Module):
    """Stands in for a layer of bitsandbytes, and multiplies by its dequantised weight.

    bitsandbytes' own products depend on the batch: in 8 bits, one example's outliers decide which
    columns are rounded for all, and in 4 bits the number of rows chooses the kernel.
    """

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.state = getattr(layer, "state", None)

    def forward(self, x: Tensor) -> Tensor:
        from peft.utils.integrations import dequantize_bnb_weight

        device = x.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype

        def matrix() -> Tensor:
            return dequantize_bnb_weight(self.weight, self.state).to(dtype).T

        output = converted_product(x.reshape(-1, x.shape[-1]).to(dtype), matrix, None)
        output = output.view(*x.shape[:-1], -1)
        return output if self.bias is None else output + self.bias.to(dtype)
