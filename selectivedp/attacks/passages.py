"""A random sample of the data, cut to a size that takes the same time whatever the file's."""

import itertools
import random
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from selectivedp.detect import DetectorSpec, detect_records
from selectivedp.encoding import replies
from selectivedp.records import Record, Turn, group_units, unit_indices
from selectivedp.records.roles import ASSISTANT, SYSTEM, TOOL, TOOL_CALL, TOOLS, USER
from selectivedp.spans import Span

PASSAGE_CHARACTERS = 800
_READ_WHOLE = 3 * PASSAGE_CHARACTERS  # a longer record is cut before the detector reads it
_SEARCH = 4  # how many times the sample's size to examine in search of secrets


class Sample(NamedTuple):
    """Passages of one side, each with its `unit` set.

    `at_random` is drawn without regard to secrets, so two sides are alike whatever their sizes.
    `units_examined` is how many units were read to find those `with_secrets`.
    """

    at_random: list[Record]
    with_secrets: list[Record]
    units_examined: int


def sample_passages(
    records: Sequence[Record],
    size: int,
    rng: random.Random,
    detector: DetectorSpec | None = None,
    of_replies: bool = False,
) -> Sample:
    """Passages of up to `size` records at random and of as many with secrets, spread over units.

    The detector, if any, reads only what is examined. `of_replies` is for a model that learned
    only those, and moves a passage to one.
    """

    def cut(record: Record, over: int) -> Record:
        if len(record.text) <= over:
            return record
        return excerpt(record, *_window(record, rng, of_replies), unit=record.unit)

    candidates = (cut(each, _READ_WHOLE) for each in _in_turn(records, rng))
    most = len(records) if detector is None else _SEARCH * size
    examined: list[Record] = []
    with_secrets: list[Record] = []
    wanted = size
    while block := list(itertools.islice(candidates, wanted)):
        marked = block if detector is None else detect_records(block, detector)
        passages = [cut(each, PASSAGE_CHARACTERS) for each in marked]
        examined += passages
        with_secrets += [passage for passage in passages if passage.spans]
        wanted = min(size - len(with_secrets), most - len(examined))
    return Sample(examined[:size], with_secrets, count_units(examined))


def count_units(records: Sequence[Record]) -> int:
    """How many privacy units the records make."""
    return len(unit_indices(records))


def _in_turn(records: Sequence[Record], rng: random.Random) -> Iterator[Record]:
    """One record of each unit in a random order, then a second of each, and so on."""
    order = []
    for number, unit in enumerate(group_units(records)):
        for turn, record in enumerate(rng.sample(unit, len(unit))):
            order.append((turn, rng.random(), number, record))
    for *_, number, record in sorted(order, key=lambda entry: entry[:2]):
        yield replace(record, unit=str(number))


def _window(record: Record, rng: random.Random, of_replies: bool) -> tuple[int, int]:
    """Around a random secret, or else a random place: the opening, if that holds it."""
    text, size = record.text, PASSAGE_CHARACTERS
    said = next((turn.start for turn in record.turns if turn.kind not in (SYSTEM, TOOLS)), 0)
    parts = (of_replies and replies(record)) or [(said, len(text) + 1)]
    ends = [end for _, end in parts]
    secrets = [
        span
        for span in record.spans
        if (at := bisect_right(ends, span.start)) < len(parts) and parts[at][0] <= span.start
    ]
    if secrets:
        anchor, last, _ = rng.choice(secrets)
    else:
        anchor = last = rng.randrange(*rng.choice(parts))
    start = max(0, anchor - size * 3 // 4) if last > size * 7 // 8 else 0
    if start:
        start = max(start, text.find(" ", start, anchor) + 1)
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
    turns = list(_as_plain_if_cut(turns, bool(start), end - start))
    if start and turns and turns[0].is_reply:  # many templates want the user first
        turns.insert(0, turns[0]._replace(role=USER, end=turns[0].start))
    return Record(record.text[start:end], unit, spans, tuple(turns))


def _as_plain_if_cut(turns: list[Turn], lacks_opening: bool, length: int) -> Iterator[Turn]:
    """No template takes half a list of tools, the end of a call, or a result without its call."""
    for index, turn in enumerate(turns):
        lacks_opening = lacks_opening and turn.kind in (TOOLS, TOOL_CALL, TOOL)
        if turn.kind == TOOLS and (lacks_opening or turn.end == length):
            yield turn._replace(role=USER if index else SYSTEM)
        elif lacks_opening:
            yield turn._replace(role=USER if turn.kind == TOOL else ASSISTANT)
        else:
            yield turn
