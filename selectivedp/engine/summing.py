"""Adding products to a float32 total.

A sum over several units must never be rounded to half precision: bfloat16 keeps 8 bits, so the sum
of a thousand similar units would move in steps of several clip norms.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from selectivedp.engine.matmul import product, uses_onednn

_BLOCK = 1 << 22  # elements of a product that a CPU adds to the total at a time
_WIDENED = {"cpu": 1 << 19, "cuda": 1 << 26}  # elements widened to float32 at a time


def widened(tensor: Tensor) -> Tensor:
    """The tensor in float32, unless it is finer already."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def finest(tensor: Tensor) -> Tensor:
    """The tensor in float64, or in float32 on Apple's GPUs, which have no float64."""
    return tensor.float() if tensor.is_mps else tensor.double()


def add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    """Add `left.T @ right`, computed in `right`'s precision. Spare columns of `left` are zeros."""
    same_type = left.dtype == right.dtype == total.dtype
    if same_type and (len(left) < 128 or not uses_onednn(left.T, right)):
        total.addmm_(left[:, : len(total)].T, right)
        return
    step = max(1, _BLOCK // total.shape[1]) if total.is_cpu else left.shape[1]
    for rows in _blocks(len(total), step):
        block = total[rows]
        columns = left[:, rows].T
        if columns.dtype != right.dtype:  # transposed first, while it is small
            columns = columns.contiguous().to(right.dtype)
        block.add_(product(columns, right)[: len(block)])


def add_rows_in_float64(total: Tensor, indices: Tensor, rows: Tensor) -> None:
    """Add `rows` to `total` at `indices`, with one rounding for each distinct index.

    Added one by one, thousands of equal rows are all rounded the same way, even in float32.
    """
    distinct, places = indices.unique(return_inverse=True)
    rows = finest(rows)
    sums = rows.new_zeros(len(distinct), rows.shape[1]).index_add_(0, places, rows)
    total.index_add_(0, distinct, sums.to(total.dtype))


def add_weighted(total: Tensor, gradients: Tensor, factors: Tensor) -> None:
    """Add each of `gradients`, (units, *total's shape), times its factor."""
    column, gradients = total.view(-1, 1), gradients.flatten(1)
    if gradients.dtype.itemsize >= 4:
        add_product(column, gradients, factors.to(gradients.dtype)[:, None])
        return
    weights = factors.to(total.dtype)
    step = max(1, _WIDENED.get(total.device.type, _WIDENED["cpu"]) // len(gradients))
    for part in _blocks(len(column), step):
        column[part, 0].addmv_(gradients[:, part].to(total.dtype).T, weights)


def add_wide_product(total: Tensor, left: Tensor, right: Tensor, factors: Tensor) -> None:
    """Add each bfloat16 `left[u].T @ right[u]` times its factor, by one product into float32."""
    scaled = right.float().mul_(factors.float()[:, None, None]).flatten(0, 1)
    left = left.flatten(0, 1)
    if total.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False):
        # torch has `out_dtype` on no other device.
        wide = torch.mm(left.T, scaled.to(left.dtype), out_dtype=torch.float32)
        total.add_(wide[: len(total)])
    else:
        add_product(total, left, scaled)


def add_rounded_singly(total: Tensor, left: Tensor, right: Tensor, factors: Tensor) -> None:
    """The same by a bfloat16 product for each unit, which rounds only that unit's gradient."""
    units = list(zip(left, right, factors.tolist(), strict=True))
    for rows in _blocks(len(total), max(1, _WIDENED["cpu"] // total.shape[1])):
        block = total[rows]
        for own_left, own_right, factor in units:
            block.add_((own_left[:, rows].T @ own_right)[: len(block)], alpha=factor)


def _blocks(length: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, length, step))
