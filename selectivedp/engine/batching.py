"""Sorting a batch by length and cutting it into micro-batches with little padding."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import torch
from torch import Tensor

from selectivedp.errors import InputError

IGNORED = -100

Examples = Sequence[Mapping[str, Any]]


class Row(NamedTuple):
    """The tokens that a causal model reads, and the token that should follow each."""

    inputs: Sequence[int]
    targets: Sequence[int]


class Pass(NamedTuple):
    """One forward pass, (rows, time). Each of `units` units owns as many consecutive rows."""

    inputs: Tensor
    targets: Tensor
    units: int


def to_rows(examples: Examples) -> list[Row]:
    """The examples that have something to predict, longest first."""
    rows = []
    for example in examples:
        ids, labels = example["input_ids"], example["labels"]
        if isinstance(labels, int) or len(labels) != len(ids):
            raise InputError("a causal model's example needs one label for each of its input_ids")
        if any(label != IGNORED for label in labels[1:]):
            rows.append(Row(ids[:-1], labels[1:]))
    return sorted(rows, key=lambda row: -len(row.inputs))


def micro_batches(units: list[list[Row]], budget: int) -> Iterator[list[list[Row]]]:
    """Groups of similar units within `budget` padded tokens; a larger unit is left alone."""
    units = sorted(filter(None, units), key=lambda unit: (len(unit), tokens(unit)), reverse=True)
    shapes = [[len(row.inputs) for row in unit] for unit in units]
    return (units[group] for group in _groups(shapes, budget))


def passes(units: list[list[Row]], budget: int) -> Iterator[Pass]:
    """Lay a micro-batch out as rectangles: the units' longest rows together, then the next."""
    blanks = [Row(unit[0].inputs[:1], [IGNORED]) for unit in units]
    slots = [
        [row or blank for row, blank in zip(slot, blanks, strict=True)]
        for slot in zip_longest(*units)
    ]
    widths = [[max(len(row.inputs) for row in slot)] * len(units) for slot in slots]
    for group in _groups(widths, budget):
        rows = [row for unit in zip(*slots[group], strict=True) for row in unit]
        width = widths[group.start][0]
        # Rows are padded with a token of their own, so that no other can make them non-finite.
        inputs = [[*ids, *[ids[0]] * (width - len(ids))] for ids, _ in rows]
        targets = [[*labels, *[IGNORED] * (width - len(labels))] for _, labels in rows]
        yield Pass(torch.tensor(inputs), torch.tensor(targets), len(units))


def tokens(rows: Sequence[Row]) -> int:
    """How many tokens the model reads in these rows."""
    return sum(len(row.inputs) for row in rows)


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
