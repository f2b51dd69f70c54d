"""Marked stretches of text."""

from collections.abc import Iterable
from typing import NamedTuple


class Span(NamedTuple):
    """The secret `text[start:end]`, in code points. Its place and label are public."""

    start: int
    end: int
    label: str


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Sort spans and join overlapping ones into their union, under the earliest one's label.

    Of spans that start together the longest gives the label, then the first listed.
    """
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged
