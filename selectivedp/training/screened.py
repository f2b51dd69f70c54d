"""Screening units that are already redacted, for the phases that train without noise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from selectivedp.detect.policy import Policy
from selectivedp.detect.screen import LABEL, Screen
from selectivedp.records import Record, Unit
from selectivedp.spans import Span
from selectivedp.training.corpus import detect


def screen_units(
    units: Sequence[Unit], model: Any, tokenizer: Any, on_unit: Callable[[int, int], None]
) -> list[Unit]:
    """The units with a span labelled SECRET over whatever else surprises the untrained model."""
    policy = Policy("surprisal", spreads=False, screen=Screen(model, tokenizer))
    return [
        [_relabelled(*records) for records in zip(*pair, strict=True)]
        for pair in zip(units, detect(units, policy, on_unit), strict=True)
    ]


def _relabelled(detected: Record, screened: Record) -> Record:
    """The screen joins its spans with the detector's, whose labels make for better replacements."""
    spans: list[Span] = []
    known = list(reversed(detected.spans))
    for start, end, _ in screened.spans:
        while known and known[-1].start < end:
            span = known.pop()
            spans += [*_words(detected.text, start, span.start), span]
            start = span.end
        spans += _words(detected.text, start, end)
    return replace(detected, spans=(*spans, *reversed(known)))


def _words(text: str, start: int, end: int) -> Iterator[Span]:
    """A span over this stretch, less the spaces and plain punctuation at its ends."""
    stretch, plain = text[start:end], " \t\r\n.,;:!?'\"()-"
    if stretch.strip(plain):
        first = end - len(stretch.lstrip(plain))
        yield Span(first, start + len(stretch.rstrip(plain)), LABEL)
