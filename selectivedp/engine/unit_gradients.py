"""A parameter's gradient for each unit of a micro-batch, in the form that is cheapest to clip.

The gradient of a weight is a sum of outer products, one a token. Its norm follows from the Gram
matrices of the two factors, without ever forming it (Bu et al. 2023, "book-keeping").
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from selectivedp.engine.matmul import product, uses_onednn

_LARGE = 1 << 22  # elements of a weight, such as a vocabulary's, that is never copied for each unit
_BLOCK = 1 << 22  # elements of a product that a CPU adds to the total at a time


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


Piece = Outer | Tensor
"""What one use of a parameter adds to its gradient. A tensor is (units, *parameter shape)."""
Pieces = dict[Tensor, list[Piece]]


class UnitGradients:
    """The sum of a parameter's pieces: one from each pass, and from each layer that shares it."""

    def __init__(self, shape: torch.Size, pieces: Sequence[Piece]) -> None:
        formed = [piece for piece in pieces if isinstance(piece, Tensor)]
        self._formed = sum(formed[1:], formed[0]).reshape(-1, *shape or (1,)) if formed else None
        self._outers = _joined([piece for piece in pieces if isinstance(piece, Outer)])
        self._shape, self._forms = shape, any(_worth_forming(o, shape) for o in self._outers)
        alone = bool(self._outers) and len(self._outers[0].right) == 1
        if formed or (self._forms and (alone or shape.numel() <= _LARGE)):
            while self._outers:
                self._formed = _plus_formed(self._formed, self._outers.pop(0), shape)

    def squared_norms(self) -> Tensor:
        """(units,). In half precision an upper bound, so that rounding cannot loosen the clip."""
        if self._formed is not None:
            # Row by row, since one long float32 sum drifts.
            rows = torch.linalg.vector_norm(self._formed, dim=-1)
            return _total(_wide(rows).square().reshape(len(rows), -1), self._formed.dtype)
        if self._forms:  # one unit at a time, for its norm alone
            singles = (
                [Outer(left[unit, None], right[unit, None]) for left, right in self._outers]
                for unit in range(len(self._outers[0].right))
            )
            return torch.cat([UnitGradients(self._shape, one).squared_norms() for one in singles])
        totals = []
        for index, first in enumerate(self._outers):
            for second in self._outers[index:]:
                lefts, rights = _gram(first.left, second.left), _gram(first.right, second.right)
                coarsest = min(lefts.dtype, rights.dtype, key=lambda dtype: dtype.itemsize)
                total = _total((_wide(lefts) * _wide(rights)).flatten(1), coarsest)
                totals.append(total if second is first else 2 * total)
        return torch.stack(totals).sum(0)

    def keep(self, units: Tensor) -> None:
        """Drop the other units; a zero factor would not clear their infinities."""
        self._outers = [Outer(left[units], right[units]) for left, right in self._outers]
        if self._formed is not None:
            self._formed = self._formed[units]

    def add_to(self, total: Tensor, factors: Tensor) -> None:
        """Add each unit's gradient, times its factor, to `total`."""
        if self._formed is not None:
            weights = factors.to(self._formed.dtype)[:, None]
            _add_product(total.view(-1, 1), self._formed.flatten(1), weights)
        for outer in self._outers:
            add_piece(total, _scaled(outer, factors[:, None, None]))


def add_piece(total: Tensor, piece: Piece) -> None:
    """Add a piece to `total`, summed over its units."""
    if isinstance(piece, Tensor):
        total.add_(piece.sum(0))
    elif piece.one_hot:
        total.index_add_(0, piece.left.flatten(), piece.right.flatten(0, 1).to(total.dtype))
    else:
        _add_product(total, piece.left.flatten(0, 1), piece.right.flatten(0, 1))


def time_sum(grad: Tensor) -> Tensor:
    """Each unit's gradient of a bias, from its output's (units, time, width)."""
    return _wide(grad.sum(1))


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if left.dtype == total.dtype and (len(left) < 128 or not uses_onednn(left.T, right)):
        total.addmm_(left[:, : len(total)].T, right)
        return
    step = max(1, _BLOCK // total.shape[1]) if total.is_cpu else left.shape[1]
    for start in range(0, len(total), step):
        block = total[start : start + step]
        block.add_(product(left[:, start : start + step].T, right)[: len(block)])


def _scaled(outer: Outer, factors: Tensor) -> Outer:
    left, right = outer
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


def _worth_forming(outer: Outer, shape: torch.Size) -> bool:
    """Gram matrices take time x (rows + columns) products a token, forming rows x columns.

    So where forming is quicker, it also takes less memory than the two factors.
    """
    return outer.right.shape[1] * (shape[1] if outer.one_hot else sum(shape)) > shape.numel()


def _plus_formed(formed: Tensor | None, outer: Outer, shape: torch.Size) -> Tensor:
    left, right = outer
    if not outer.one_hot:
        dense = (left.mT @ right)[:, : shape[0]]
        return dense if formed is None else formed + dense
    if formed is None:
        formed = right.new_zeros(len(left), *shape)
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


def _total(terms: Tensor, computed_in: torch.dtype) -> Tensor:
    total = terms.sum(1)
    if computed_in.itemsize < 4:
        # Each term was rounded twice, and its clip factor and scaled operand will be too.
        total += 3 * torch.finfo(computed_in).eps * terms.abs().sum(1)
    return total.double()


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
