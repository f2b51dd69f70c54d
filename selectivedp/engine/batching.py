"""Sorting a batch by length and cutting it into micro-batches with little padding."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from torch import Tensor

IGNORED = -100


class Row(NamedTuple):
    """What a model reads and predicts of one example, and the `size` of that in tokens.

    `types` are a pair's segment ids, and `state` is where a recurrent model starts.
    """

    inputs: Sequence[int]
    targets: Sequence[int]
    size: int
    types: Sequence[int] = ()
    state: Tensor | None = None


class Pass(NamedTuple):
    """One forward pass. Each of `units` units owns as many consecutive rows."""

    rows: list[Row]
    units: int


def micro_batches(units: list[list[Row]], budget: int) -> Iterator[list[list[Row]]]:
    """Groups of similar units within `budget` padded tokens; a larger unit is left alone."""
    units = sorted(filter(None, units), key=lambda unit: (len(unit), tokens(unit)), reverse=True)
    shapes = [[row.size for row in unit] for unit in units]
    return (units[group] for group in _groups(shapes, budget))


def passes(units: list[list[Row]], budget: int) -> Iterator[Pass]:
    """Lay a micro-batch out as rectangles: the units' longest rows together, then the next.

    A unit that has run out of rows repeats its shortest, with nothing to predict.
    """
    blanks = [unit[-1]._replace(targets=[IGNORED]) for unit in units if unit]
    slots = [
        [row or blank for row, blank in zip(slot, blanks, strict=True)]
        for slot in zip_longest(*units)
    ]
    widths = [[max(row.size for row in slot)] * len(units) for slot in slots]
    for group in _groups(widths, budget):
        yield Pass([row for unit in zip(*slots[group], strict=True) for row in unit], len(units))


def tokens(rows: Sequence[Row]) -> int:
    """How many tokens the model reads in these rows."""
    return sum(row.size for row in rows)


def _groups(shapes: list[list[int]], budget: int) -> Iterator[slice]:
    """Cut where a group would outgrow the budget, or its padding would cost more than a pass."""
    pass_cost = budget // 16
    start, real = 0, 0
    widths: list[int] = []
    for index, shape in enumerate(shapes):
        widths = [max(pair) for pair in zip_longest(widths, shape, fillvalue=0)]
        real += sum(shape)
        padded = (index - start + 1) * sum(widths)
        if index > start and (padded > budget or padded - real > pass_cost):
            yield slice(start, index)
            start, real, widths = index, sum(shape), shape
    if shapes:
        yield slice(start, len(shapes))
