"""The redacted view of a privacy unit."""

import random
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import Protocol

from selectivedp.records import Record, Unit
from selectivedp.spans import Span

_WORD = re.compile(r"\w\S*")


class Replacer(Protocol):
    """Makes the text that stands for a secret. It is never shown the value."""

    def __call__(self, label: str, rng: random.Random) -> str: ...


class Masks:
    """Replaces a secret with its label, as in "<PERSON>"."""

    def __call__(self, label: str, rng: random.Random) -> str:
        return mask(label)


def mask(label: str) -> str:
    return f"<{label}>"


def redact_unit(unit: Unit, replacer: Replacer, rng: random.Random) -> list[Record]:
    """The unit with its secrets replaced; spans and turns then locate the replacements.

    The result depends only on what is public: the text outside spans, their places and labels,
    and which of them are exactly equal. Equal values share the replacement drawn for the first.
    """
    replacement = unit_replacements(replacer, rng)
    return [replace_spans(record, replacement) for record in unit]


def unit_replacements(replacer: Replacer, rng: random.Random) -> Callable[[str, str], str]:
    """A function from a value and its label to the one replacement that it has in a unit."""
    drawn: dict[str, str] = {}

    def replacement(value: str, label: str) -> str:
        if value not in drawn:
            drawn[value] = replacer(label, rng)
        return drawn[value]

    return replacement


def replace_spans(record: Record, replacement: Callable[[str, str], str]) -> Record:
    """The record with `replacement(value, label)` in place of each span."""
    pieces, spans, position = [], [], 0
    shifts = [0]  # how far the text has moved after each span
    for start, end, label in record.spans:
        new = replacement(record.text[start:end], label)
        pieces += [record.text[position:start], new]
        spans.append(Span(start + shifts[-1], start + shifts[-1] + len(new), label))
        shifts.append(spans[-1].end - end)
        position = end

    def before(offset: int) -> int:
        return bisect_right(record.spans, offset, key=lambda span: span.end)

    def moved(offset: int) -> int:
        return offset + shifts[before(offset)]

    text, turns = "".join(pieces) + record.text[position:], []
    for turn in record.turns:
        start, end = turn.role_range()
        role = text[moved(start) : moved(end)] if before(start) < before(end) else turn.role
        turns.append(turn._replace(role=role, start=moved(turn.start), end=moved(turn.end)))
    return Record(text, record.unit, tuple(spans), tuple(turns), record.label, column=record.column)


def masked_share(records: Iterable[Record]) -> float:
    """The share of words that are secret. A secret counts as one word, whatever its length."""
    secrets = words = 0
    for record in records:
        secrets += len(record.spans)
        words += len(_WORD.findall(replace_spans(record, lambda value, label: " ").text))
    return secrets / (secrets + words) if secrets else 0.0
