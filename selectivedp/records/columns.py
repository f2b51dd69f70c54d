"""Which column of a row means what, and the record that the row makes."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from selectivedp.errors import InputError
from selectivedp.records.content import (
    join_turns,
    parse_chat,
    parse_text,
    spans_by_column,
    split_turns,
    with_row_spans,
)
from selectivedp.records.id_columns import id_in, is_id_column
from selectivedp.records.names import label_of, listed
from selectivedp.records.record import Record
from selectivedp.records.rows import Row, parse_json, plain, scalar_text

NO_UNIT = "none"

Names = str | Sequence[str]  # one column, or several

_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*[{\]]")


class Layout(NamedTuple):
    """Positions among a row's cells."""

    text: tuple[int | None, ...]  # for each text column; a row may omit some of several
    unit: int | None = None
    spans: int | None = None
    secrets: tuple[int, ...] = ()
    second: int | None = None
    label: int | None = None
    ids: tuple[int, ...] = ()  # columns that look like a unit column, where none was chosen


@dataclass(frozen=True)
class Columns:
    """Which columns of the data to read, and as what. `Columns.of` builds one for plain text.

    Case, spaces and hyphens in a column's name do not matter.

    Attributes:
        text: The column of text or chat messages; by default `text` or `messages`.
        unit: Rows that share its value are one privacy unit. The name "none" is stored as None,
            and sets `rows_are_units`.
        secrets: Columns whose values are secrets.
        needs_spans: Whether every row must have `spans`.
        pair: The column of a second text, which a classifier reads with the first.
        target: The column of the text that the model learns to write.
        label: The column of classes.
        continues_chat: Whether the target follows the text's messages, and alone is learned.
        rows_are_units: Whether the user has said that each row is a unit.
        more_texts: Text columns after the first.
    """

    text: str | None = None
    unit: str | None = None
    secrets: tuple[str, ...] = ()
    needs_spans: bool = False
    pair: str | None = None
    target: str | None = None
    label: str | None = None
    continues_chat: bool = False
    rows_are_units: bool = False
    more_texts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.unit == "":
            raise InputError("the name of the unit column is empty")
        if self.unit is not None and _is_no_unit(self.unit):
            object.__setattr__(self, "unit", None)
            object.__setattr__(self, "rows_are_units", True)

    @property
    def unit_is_chosen(self) -> bool:
        return self.unit is not None or self.rows_are_units

    @property
    def texts(self) -> tuple[str, ...]:
        """The text columns that were named."""
        return (self.text, *self.more_texts) if self.text else ()

    @classmethod
    def of(cls, text: Names | None, unit: str | None, secrets: Iterable[str]) -> "Columns":
        """From the arguments of `load_records`."""
        given = [text] if isinstance(text, str) else list(text or ())
        if not all(isinstance(name, str) for name in given):
            raise InputError("text_column takes a column's name, or a list of names")
        texts = list({label_of(name): name for name in given if name}.values())
        return cls(
            texts[0] if texts else None, unit, names_in(secrets), more_texts=tuple(texts[1:])
        )

    def is_text(self, name: str) -> bool:
        return label_of(name) in map(label_of, self.texts or ("text", "messages"))

    def is_second_text(self, name: str) -> bool:
        return label_of(name) in map(label_of, filter(None, (self.pair, self.target)))

    def uses(self, name: str) -> bool:
        others = filter(
            None, ("spans", self.unit, self.pair, self.target, self.label, *self.secrets)
        )
        is_named = self.is_text(name) or label_of(name) in map(label_of, others)
        return is_named or (not self.unit_is_chosen and is_id_column(name))

    def wanted_text(self) -> str:
        if self.text:
            return f"a column {self.text!r}"
        return "a column 'text' or 'messages' (name another with --text-column)"

    def layout(self, row: Row) -> Layout:
        """Where the row's columns are."""
        try:
            layout = _layout(self, row.names)
        except InputError as error:
            raise InputError(f"{row.place}: {error}") from None
        if self.text or len(layout.text) == 1:
            return layout
        filled = tuple(at for at in layout.text if at is not None and plain(row.cells[at]))
        if len(filled) > 1:
            raise InputError(f"{row.place}: both 'text' and 'messages'; choose with --text-column")
        return layout._replace(text=filled or layout.text[:1])

    def records(self, row: Row, number: int) -> list[Record]:
        """A record for each text column of the row with this number. They are in one unit."""
        layout = self.layout(row)
        spans: Sequence[Any] = [None] * len(layout.text)
        if layout.spans is not None:
            names = self.texts or [row.names[at] for at in layout.text if at is not None]
            spans = spans_by_column(row.cells[layout.spans], names, row.place)
        records = [
            self._record(row, layout, *each) for each in zip(layout.text, spans, strict=True)
        ]
        if not self.more_texts:
            return records
        return [
            replace(record, unit=record.unit or f"row {number}", column=name)
            for record, name in zip(records, self.texts, strict=True)
        ]

    def _record(self, row: Row, layout: Layout, at: int | None, spans: Any) -> Record:
        content: Any = None if at is None else content_of(row, at)
        is_chat = isinstance(content, list | tuple)
        record = parse_chat(content, row.place) if is_chat else parse_text(content, row.place)
        if spans:
            record = with_row_spans(record, content, spans, row.place)
        if layout.second is not None:
            record = self._with_second(record, row, layout.second)
        if layout.label is not None:
            record = replace(record, label=unit_name(row.cells[layout.label], row.place, "label"))
        if layout.unit is not None:
            assert self.unit is not None
            unit = unit_name(row.cells[layout.unit], row.place)
            return replace(record, unit=unit, ids=((self.unit, unit),))
        ids = tuple((row.names[at], value) for at in layout.ids if (value := id_in(row.cells[at])))
        return replace(record, ids=ids) if ids else record

    def ready_made(self, record: Record, place: str) -> Record:
        """A record that a caller made has no columns, so it must bring all that they would give."""
        if named := self.secrets or (self.continues_chat and self.target and [self.target]):
            raise InputError(f"{place} is a Record, and so has no column {named[0]!r}")
        own_column = record.unit_column()
        if self.unit and label_of(self.unit) != label_of(own_column or ""):
            raise InputError(
                f"{place} is a Record that was not grouped by {self.unit!r}; Records bring their "
                "own units, so give unit_column to load_records"
            )
        if self.rows_are_units and own_column is None:
            record = replace(record, ids=())
        if record.unit is None:
            return record
        return replace(record, unit=unit_name(record.unit, place))

    def _with_second(self, first: Record, row: Row, at: int) -> Record:
        role = Record("user" if self.pair else "assistant")
        if not (self.continues_chat and first.turns):
            second = parse_text(plain(row.cells[at]), row.place)
            return join_turns([(Record("user"), first), (role, second)])
        if isinstance(target := content_of(row, at), list | tuple):
            after = list(split_turns(parse_chat(target, f"{row.place}, target")))
        else:
            after = [(role, parse_text(target, row.place))]
        chat = join_turns([*split_turns(first), *after])
        turns = (turn._replace(learned=n >= len(first.turns)) for n, turn in enumerate(chat.turns))
        return replace(chat, turns=tuple(turns))


def names_in(names: Iterable[str]) -> tuple[str, ...]:
    """Column names, from a list or from one string with commas."""
    return tuple(names.split(",") if isinstance(names, str) else names)


def _is_no_unit(name: str) -> bool:
    return label_of(name) == label_of(NO_UNIT)


@functools.lru_cache(maxsize=1024)
def _layout(columns: Columns, names: tuple[str, ...]) -> Layout:
    def find(wanted: str) -> int | None:
        found = [index for index, name in enumerate(names) if name == wanted] or [
            index for index, name in enumerate(names) if label_of(name) == label_of(wanted)
        ]
        if len(found) > 1:
            raise InputError(f"several columns are named {wanted!r}")
        return found[0] if found else None

    def missing(wanted: str) -> InputError:
        return InputError(f"expected {wanted}; the columns are {listed(names)}")

    def require(wanted: str) -> int:
        if (index := find(wanted)) is None:
            raise missing(f"a column {wanted!r}")
        return index

    text = tuple(map(find, columns.texts or ("text", "messages")))
    if not columns.more_texts:
        text = tuple(at for at in text if at is not None) if names else (0,)
    if all(at is None for at in text):
        if {"PROMPT", "COMPLETION"} <= set(map(label_of, names)):
            raise InputError(
                "for such pairs, train with --text-column prompt --target-column completion, and "
                "detect, preview or redact with --text-column prompt --text-column completion"
            )
        raise missing(columns.wanted_text())
    secrets = tuple(index for index in map(find, columns.secrets) if index is not None)
    unit, second, label = (
        require(name) if name else None
        for name in (columns.unit, columns.pair or columns.target, columns.label)
    )
    if (set(text) & {*secrets, unit}) - {None}:
        raise InputError("the text column cannot also be the unit or a secret column")
    if label is not None and label in (*text, *secrets, second):
        raise InputError("labels are public, so their column cannot be a text or a secret column")
    spans = require("spans") if columns.needs_spans else find("spans")
    if columns.rows_are_units and any(map(_is_no_unit, names)):
        raise InputError(f"the unit {NO_UNIT!r} means no column, and one has that name; rename it")
    others = (at for at in range(len(names)) if at not in (*text, second, label))
    ids = () if columns.unit_is_chosen else tuple(at for at in others if is_id_column(names[at]))
    return Layout(text, unit, spans, secrets, second, label, ids)


def content_of(row: Row, at: int) -> Any:
    """A cell's text, or its messages, which it may hold as JSON."""
    content = plain(row.cells[at])
    if isinstance(content, str) and row.names and _LIST_OF_OBJECTS.match(content):
        label = label_of(row.names[at])
        if label == "MESSAGES" or (label != "TEXT" and '"role"' in content):
            return parse_json(content, f"{row.place}, messages")
    return content


def unit_name(cell: Any, place: str, what: str = "unit") -> str:
    """One spelling for all the ways in which a file can hold the same id."""
    cell = plain(cell)
    if isinstance(cell, dict | list | tuple):
        raise InputError(f"{place}: the {what} must be one name or number")
    if cell is None or not (name := scalar_text(cell)):
        raise InputError(f"{place}: the {what} cell is empty; every record needs a {what}")
    return unicodedata.normalize("NFC", name)
