"""A parameter's gradient for each unit of a micro-batch, in the form that is cheapest to clip.

The gradient of a weight is a sum of outer products, one a token. Its norm follows from the Gram
matrices of the two factors, without ever forming it (Bu et al. 2023, "book-keeping").
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import torch
from torch import Tensor

from selectivedp.engine.summing import (
    add_product,
    add_rounded_singly,
    add_rows_in_float64,
    add_weighted,
    add_wide_product,
    finest,
    widened,
)

_LARGE = 1 << 22  # elements of a weight, such as a vocabulary's, that is never copied for each unit
_THIN_SIDE, _THIN_RATIO = 64, 4
_MANY_UNITS = 128  # in a micro-batch; the embedding rows of more drift when added in float32
_LONG_SUM_ERROR = 16  # roundings that a long float32 sum is taken to be off by
_LONG = 48  # tokens from which a CPU is quicker with a bfloat16 product a unit than one in float32


class Outer(NamedTuple):
    """Unit u's gradient is `left[u].T @ right[u]`.

    `right` is (units, time, columns). `left` is (units, time, rows), perhaps with zero padding
    after the rows, or integer (units, time), standing for one-hot rows.
    """

    left: Tensor
    right: Tensor

    @property
    def one_hot(self) -> bool:
        return self.left.dim() == 2

    def of(self, units: slice | Tensor) -> "Outer":
        return Outer(self.left[units], self.right[units])


Piece = Outer | Tensor
"""What one use of a parameter adds to its gradient. A tensor is (units, *parameter shape)."""
Pieces = dict[Tensor, list[Piece]]


class Method(Enum):
    """How a unit's norm is found and its gradient added. In bfloat16 each rounds differently."""

    GRAM = auto()  # Gram matrices, then one product for all units
    GRAM_THEN_SINGLY = auto()  # Gram matrices, then a product for each unit
    FORMED = auto()  # the gradient itself


class SquaredNorms(NamedTuple):
    """Each unit's squared norm, and how far below the truth float32 rounding may have left it.

    Half-precision rounding is already added to `value`, so that it cannot loosen the clip.
    """

    value: Tensor
    error: Tensor

    @staticmethod
    def concatenated(parts: Sequence["SquaredNorms"]) -> "SquaredNorms":
        """The norms of several groups of units."""
        if len(parts) == 1:
            return parts[0]
        return SquaredNorms(*(torch.cat(field) for field in zip(*parts, strict=True)))

    @staticmethod
    def summed(parts: Sequence["SquaredNorms"]) -> "SquaredNorms":
        """The sum of several shares of the same units' norms."""
        if len(parts) == 1:
            return parts[0]
        return SquaredNorms(*(torch.stack(field).sum(0) for field in zip(*parts, strict=True)))


class UnitGradients:
    """The sum of a parameter's pieces: one from each pass, and from each layer that shares it.

    Without a `method`, it is the quickest for the padded length.
    """

    def __init__(
        self, shape: torch.Size, pieces: Sequence[Piece], method: Method | None = None
    ) -> None:
        formed = [widened(piece) for piece in pieces if isinstance(piece, Tensor)]
        self._formed = sum(formed[1:], formed[0]).reshape(-1, *shape or (1,)) if formed else None
        self._outers = _joined([_in_range(piece) for piece in pieces if isinstance(piece, Outer)])
        if method is None:
            forms = any(_worth_forming(each, shape, each.right.shape[1]) for each in self._outers)
            method = Method.FORMED if forms else Method.GRAM
        self._shape, self._method = shape, method
        alone = bool(self._outers) and len(self._outers[0].right) == 1
        fits = alone or shape.numel() <= _LARGE
        if formed or (method is Method.FORMED and fits):
            while self._outers:
                self._formed = _plus_formed(self._formed, self._outers.pop(0), shape)

    def squared_norms(self) -> SquaredNorms:
        if self._formed is not None:
            # Row by row, since one long float32 sum drifts.
            rows = torch.linalg.vector_norm(self._formed, dim=-1)
            return _total(widened(rows).square().reshape(len(rows), -1), self._formed.dtype)
        if self._method is Method.FORMED:
            return SquaredNorms.concatenated([one.squared_norms() for one in self._singles()])
        totals = []
        for index, first in enumerate(self._outers):
            for second in self._outers[index:]:
                lefts, rights = _gram(first.left, second.left), _gram(first.right, second.right)
                coarsest = min(lefts.dtype, rights.dtype, key=lambda dtype: dtype.itemsize)
                terms = (widened(lefts) * widened(rights)).flatten(1)
                totals.append(_total(terms if second is first else 2 * terms, coarsest))
        return SquaredNorms.summed(totals)

    def keep(self, units: Tensor) -> None:
        """Drop the other units; a zero factor would not clear their infinities."""
        self._outers = [outer.of(units) for outer in self._outers]
        if self._formed is not None:
            self._formed = self._formed[units]

    def add_to(self, total: Tensor, factors: Tensor) -> None:
        """Add each unit's gradient, times its factor, to `total`, in float32 or better."""
        if self._formed is not None:
            add_weighted(total, self._formed, factors)
        elif self._method is Method.FORMED and any(map(_multiplied_in_half, self._outers)):
            for one, factor in zip(self._singles(), factors.split(1), strict=True):
                one.add_to(total, factor)  # rounded as it was for its norm
        else:
            for outer in self._outers:
                self._add_outer(total, outer, factors)

    def _add_outer(self, total: Tensor, outer: Outer, factors: Tensor) -> None:
        if outer.one_hot and len(factors) > _MANY_UNITS:
            ids, rows = _scaled(outer, factors[:, None, None])
            add_rows_in_float64(total, ids.flatten(), rows.flatten(0, 1))
        elif not _multiplied_in_half(outer):
            add_piece(total, _scaled(outer, factors[:, None, None]))
        elif self._method is Method.GRAM_THEN_SINGLY:
            add_rounded_singly(total, outer.left, outer.right, factors)
        else:
            add_wide_product(total, outer.left, outer.right, factors)

    def _singles(self) -> Iterator["UnitGradients"]:
        """Each unit's formed gradient in turn, for a weight too large to hold them all."""
        for unit in range(len(self._outers[0].right)):
            own = [outer.of(slice(unit, unit + 1)) for outer in self._outers]
            yield UnitGradients(self._shape, own, Method.FORMED)


def method_for(shape: torch.Size, outers: Sequence[Outer], time: int) -> Method:
    """The quickest method in half precision for a unit of `time` tokens."""
    if any(_worth_forming(outer, shape, time) for outer in outers):
        return Method.FORMED
    if outers[0].right.is_cpu and time >= _LONG:
        return Method.GRAM_THEN_SINGLY
    return Method.GRAM


def add_piece(total: Tensor, piece: Piece) -> None:
    """Add a piece to `total`, summed over its units in the piece's own precision."""
    if isinstance(piece, Tensor):
        total.add_(piece.sum(0))
    elif piece.one_hot:
        total.index_add_(0, piece.left.flatten(), piece.right.flatten(0, 1).to(total.dtype))
    else:
        add_product(total, piece.left.flatten(0, 1), piece.right.flatten(0, 1))


def is_thin(shape: torch.Size) -> bool:
    """Whether a weight is like LoRA's, whose gradient is smaller than a few tokens' factors."""
    is_narrow = min(shape) <= _THIN_SIDE and max(shape) >= _THIN_RATIO * min(shape)
    return is_narrow and shape.numel() <= _LARGE


def formed_in_float32(outer: Outer) -> Tensor:
    """Each unit's gradient, with no rounding to half precision."""
    if outer.left.is_cuda and _multiplied_in_half(outer):
        return torch.bmm(outer.left.mT, outer.right, out_dtype=torch.float32)
    return widened(outer.left).mT @ widened(outer.right)


def time_sum(grad: Tensor) -> Tensor:
    """Each unit's gradient of a bias, from its output's (units, time, width)."""
    return grad.sum(1, dtype=torch.promote_types(grad.dtype, torch.float32))


def _multiplied_in_half(outer: Outer) -> bool:
    return not outer.one_hot and outer.right.dtype.itemsize < 4


def _in_range(outer: Outer) -> Outer:
    """float16 cannot hold its own squares: they overflow, or vanish and hide the norm."""
    if outer.right.dtype != torch.float16:
        return outer
    return Outer(outer.left if outer.one_hot else outer.left.float(), outer.right.float())


def _scaled(outer: Outer, factors: Tensor) -> Outer:
    left, right = outer.left, widened(outer.right)
    if outer.one_hot or right.shape[-1] <= left.shape[-1]:
        return Outer(left, right * factors.to(right.dtype))
    return Outer(left * factors.to(left.dtype), right)


def _joined(outers: list[Outer]) -> list[Outer]:
    """Concatenate pieces of one kind along time. Dense pieces come before one-hot ones."""
    kinds: dict[tuple[torch.Size, torch.dtype], list[Outer]] = {}
    for outer in sorted(outers, key=lambda outer: outer.one_hot):
        kinds.setdefault((outer.left.shape[2:], outer.right.dtype), []).append(outer)
    return [
        Outer(*(torch.cat(side, 1) for side in zip(*kind, strict=True))) if kind[1:] else kind[0]
        for kind in kinds.values()
    ]


def _worth_forming(outer: Outer, shape: torch.Size, time: int) -> bool:
    """Gram matrices take time x (rows + columns) products a token, forming rows x columns.

    So where forming is quicker, it also takes less memory than the two factors.
    """
    return time * (shape[1] if outer.one_hot else sum(shape)) > shape.numel()


def _plus_formed(formed: Tensor | None, outer: Outer, shape: torch.Size) -> Tensor:
    left, right = outer
    if not outer.one_hot:
        dense = (left.mT @ right)[:, : shape[0]]
        return dense if formed is None else formed + dense
    if formed is None:
        formed = right.new_zeros(len(left), *shape)
    formed = widened(formed)  # in half precision, a frequent token's row would stop growing
    return formed.scatter_add_(1, left[..., None].expand_as(right), right.to(formed.dtype))


def _gram(first: Tensor, second: Tensor) -> Tensor:
    """Inner products of every pair of time steps, (units, first's time, second's time)."""
    if first.dim() == 2:
        return (first[:, :, None] == second[:, None, :]).float()
    if second.dim() == 2:
        return first.gather(2, second[:, None, :].expand(-1, first.shape[1], -1))
    width = min(first.shape[-1], second.shape[-1])
    dtype = torch.promote_types(first.dtype, second.dtype)
    return first[..., :width].to(dtype) @ second[..., :width].to(dtype).mT


def _total(terms: Tensor, computed_in: torch.dtype) -> SquaredNorms:
    """Rounding errs by a share of the terms' sizes, however nearly the terms cancel."""
    total = finest(terms.sum(1))
    error = torch.finfo(computed_in).eps * finest(terms.abs().sum(1))
    if computed_in.itemsize < 4:
        # Each term was rounded twice, and the unit's product or scaled operand will be too.
        return SquaredNorms(total + 3 * error, torch.zeros_like(total))
    return SquaredNorms(total, _LONG_SUM_ERROR * error)
