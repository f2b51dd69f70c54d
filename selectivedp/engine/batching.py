"""Sorting a batch by length and cutting it into micro-batches with little padding."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby, zip_longest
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


RowKind = Callable[[Row], Hashable]
"""Rows of different kinds never share a pass. Ordinary rows have the kind None."""


def same_kind(row: Row) -> None:
    """Any rows may be padded to each other."""


def exact_shape(row: Row) -> tuple[int, int]:
    """No row is padded."""
    return len(row.inputs), len(row.targets)


def micro_batches(
    units: list[list[Row]], budget: int, kind: RowKind = same_kind
) -> Iterator[list[list[Row]]]:
    """Groups of similar units within `budget` padded tokens; a larger unit is left alone."""
    units = sorted(filter(None, units), key=lambda unit: (len(unit), tokens(unit)), reverse=True)
    by_kinds: dict[Hashable, list[list[Row]]] = {}
    for unit in units:
        kinds = tuple(map(kind, unit))
        by_kinds.setdefault(kinds if any(kinds) else None, []).append(unit)
    for alike in by_kinds.values():
        shapes = [[row.size for row in unit] for unit in alike]
        yield from (alike[group] for group in _groups(shapes, budget))


def passes(units: list[list[Row]], budget: int, kind: RowKind = same_kind) -> Iterator[Pass]:
    """Lay a micro-batch out as rectangles: the units' longest rows together, then the next.

    A unit that has run out of rows repeats its shortest, with nothing to predict.
    """
    blanks = [unit[-1]._replace(targets=[IGNORED]) for unit in units if unit]
    slots = [
        [row or blank for row, blank in zip(slot, blanks, strict=True)]
        for slot in zip_longest(*units)
    ]
    for _, run in groupby(slots, lambda slot: kind(slot[0])):
        alike = list(run)
        widths = [[max(row.size for row in slot)] * len(units) for slot in alike]
        for group in _groups(widths, budget):
            rows = [row for unit in zip(*alike[group], strict=True) for row in unit]
            yield Pass(rows, len(units))


def positions(rows: Sequence[Row]) -> int:
    """The most tokens of these rows that any one layer sees, without padding."""
    return sum(max(len(row.inputs), len(row.targets)) for row in rows)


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
