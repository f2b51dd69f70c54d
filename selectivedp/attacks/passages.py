"""A random sample of the data, cut to a size that takes the same time whatever the file's."""

import itertools
import random
from collections.abc import Iterator, Sequence

from selectivedp.detect import DetectorSpec, detect_records
from selectivedp.records import Record, group_units
from selectivedp.spans import Span

PASSAGE_CHARACTERS = 800
_SEARCH = 4  # how many times the sample's size to examine in search of secrets


def sample_passages(
    records: Sequence[Record], size: int, rng: random.Random, detector: DetectorSpec | None = None
) -> list[Record]:
    """Passages of up to `size` records, spread over the units, preferring those with secrets.

    Each passage's `unit` is set. The detector, if any, reads only what is examined.
    """
    candidates = _passages(records, rng, spans_first=detector is None)
    examined: list[Record] = []
    wanted = size
    while block := list(itertools.islice(candidates, wanted)):
        examined += block if detector is None else detect_records(block, detector)
        missing = size - sum(bool(passage.spans) for passage in examined)
        wanted = min(missing, _SEARCH * size - len(examined))
    return sorted(examined, key=lambda passage: not passage.spans)[:size]


def _passages(records: Sequence[Record], rng: random.Random, spans_first: bool) -> Iterator[Record]:
    """One record of each unit in a random order, then a second of each, and so on."""
    order = []
    for number, unit in enumerate(group_units(records)):
        for turn, record in enumerate(rng.sample(unit, len(unit))):
            order.append((spans_first and not record.spans, turn, rng.random(), number, record))
    for *_, number, record in sorted(order, key=lambda entry: entry[:3]):
        yield excerpt(record, *_window(record, rng), unit=str(number))


def _window(record: Record, rng: random.Random) -> tuple[int, int]:
    """The opening, unless the record is long or its secrets are likely to come later."""
    text, size = record.text, PASSAGE_CHARACTERS
    start = 0
    if len(text) > 3 * size or (record.spans and record.spans[0].end > size):
        anchor = rng.choice(record.spans).start if record.spans else rng.randrange(len(text))
        start = max(0, anchor - size * 3 // 4)
        if start:
            start = max(start, text.find(" ", start, anchor) + 1)
    elif not record.spans and record.turns[1:] and record.turns[1].start > size // 2:
        start = record.turns[1].start if record.turns[0].role == "system" else 0
    end = start + size
    if end < len(text):
        space = text.rfind(" ", end - size // 8, end)
        end = end if space < 0 else space
    return start, end


def excerpt(record: Record, start: int, end: int, unit: str | None = None) -> Record:
    """`record.text[start:end]`, with the spans that it holds whole and its part of each turn."""
    spans = tuple(
        Span(span.start - start, span.end - start, span.label)
        for span in record.spans
        if start <= span.start and span.end <= end
    )
    turns = [
        turn._replace(start=max(turn.start, start) - start, end=min(turn.end, end) - start)
        for turn in record.turns
        if turn.start <= end and start <= turn.end
    ]
    if start and turns and turns[0].role == "assistant":  # many templates want the user first
        turns.insert(0, turns[0]._replace(role="user", end=turns[0].start))
    return Record(record.text[start:end], unit, spans, tuple(turns))
