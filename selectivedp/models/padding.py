"""Letting a model's linear layers skip the places of a batch whose results are not needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor

_needed: ContextVar[Tensor | None] = ContextVar("needed", default=None)


@contextmanager
def computing_only(needed: Tensor | None) -> Iterator[None]:
    """Within this, `where_needed` skips all but these places, (rows, time). None means all."""
    token = _needed.set(needed)
    try:
        yield
    finally:
        _needed.reset(token)


def where_needed(product: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`product`, a function of a matrix, at each needed place of `x`. Other places get zeros."""
    needed, flat = _needed.get(), x.reshape(-1, x.shape[-1])
    if needed is None or needed.shape != x.shape[:-1] or needed.all():
        return product(flat).unflatten(0, x.shape[:-1])
    places = needed.flatten().nonzero()[:, 0]
    found = product(flat.index_select(0, places))
    whole = found.new_zeros(len(flat), found.shape[1]).index_copy_(0, places, found)
    return whole.unflatten(0, needed.shape)
