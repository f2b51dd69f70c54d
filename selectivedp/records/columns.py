"""Which column of a row means what, and the record that the row makes."""

import functools
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from selectivedp.errors import InputError
from selectivedp.records.chat_cells import chat_in, content_of, holds_tools
from selectivedp.records.content import (
    join_turns,
    parse_chat,
    parse_text,
    spans_by_column,
    split_turns,
    with_row_spans,
)
from selectivedp.records.id_columns import id_in, is_id_column
from selectivedp.records.layouts import (
    MESSAGES,
    MessageColumns,
    Part,
    message_columns,
    other_text_column,
    pair_parts,
    parts_beside,
)
from selectivedp.records.names import label_of, listed
from selectivedp.records.record import Posted, Record
from selectivedp.records.roles import ASSISTANT, TOOLS
from selectivedp.records.rows import Row, plain, scalar_text

NO_UNIT = "none"

Names = str | Sequence[str]  # one column, or several


class Layout(NamedTuple):
    """Positions among a row's cells."""

    text: tuple[int | None, ...]  # for each text column; a row may omit some of several
    unit: int | None = None
    spans: int | None = None
    secrets: tuple[int, ...] = ()
    second: int | None = None
    label: int | None = None
    ids: tuple[int, ...] = ()  # columns that look like a unit column, where none was chosen
    parts: tuple[Part, ...] = ()  # the cells of a chat that has several, in its order
    message: MessageColumns | None = None  # if the row is one message of a conversation

    def text_cells(self) -> set[int]:
        """All that make the row's records."""
        return {at for at in self.text if at is not None} | {part.at for part in self.parts}


@dataclass(frozen=True)
class Columns:
    """Which columns of the data to read, and as what. `Columns.of` builds one for plain text.

    Case, spaces and hyphens in a column's name do not matter.

    Attributes:
        text: The column of text or chat messages; by default `text`, `messages`, or those of
            another known layout.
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

    def texts_among(self, names: Sequence[str]) -> list[int]:
        """The positions of the text columns; none if this is no header of such data."""
        named = [at for at, name in enumerate(names) if self.is_text(name)]
        if named or self.text:
            return named
        if parts := self.pair_parts(names):
            return [part.at for part in parts]
        other = other_text_column(names)
        return [] if other is None else [other]

    def pair_parts(self, names: Sequence[str]) -> tuple[Part, ...]:
        """Those of a prompt and its completion, unless a task reads columns of its own."""
        return () if self.pair or self.target or self.label else pair_parts(names)

    def is_second_text(self, name: str) -> bool:
        return label_of(name) in map(label_of, filter(None, (self.pair, self.target)))

    def uses(self, name: str) -> bool:
        others = filter(
            None, ("spans", self.unit, self.pair, self.target, self.label, *self.secrets)
        )
        is_named = self.is_text(name) or label_of(name) in map(label_of, others)
        return is_named or (not self.unit_is_chosen and is_id_column(name))

    def used_among(self, names: Sequence[str]) -> set[int]:
        """The positions of all columns that may be read."""
        beside = (part.at for part in parts_beside(names, has_system=True))
        others = [*self.texts_among(names), *beside, *(message_columns(names) or ())]
        return {at for at, name in enumerate(names) if at in others or self.uses(name)}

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
        if not self.text and len(layout.text) > 1:
            filled = tuple(at for at in layout.text if at is not None and plain(row.cells[at]))
            if len(filled) > 1:
                raise InputError(
                    f"{row.place}: both 'text' and 'messages'; choose with --text-column"
                )
            layout = layout._replace(text=filled or layout.text[:1])
        return _fitted(layout, row) if layout.parts or layout.message else layout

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
        record = chat_in(row, layout.parts, spans) if layout.parts else _in_cell(row, at, spans)
        if layout.message:
            record = replace(record, posted=_posted(row, layout.message))
        if layout.second is not None:
            record = self._with_second(record, row, layout.second)
        if layout.label is not None:
            record = replace(record, label=unit_name(row.cells[layout.label], row.place, "label"))
        ids = tuple((row.names[at], value) for at in layout.ids if (value := id_in(row.cells[at])))
        if layout.unit is not None:
            unit = unit_name(row.cells[layout.unit], row.place)
            return replace(
                record, unit=unit, ids=((self.unit or row.names[layout.unit], unit), *ids)
            )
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
    parts = () if columns.more_texts else parts_beside(names, has_system=False)
    if all(at is None for at in text):
        if not (known := columns.texts_among(names)):
            raise missing(columns.wanted_text())
        text = (known[-1],)
        parts = columns.pair_parts(names) or parts_beside(names, has_system=True)
    secrets = tuple(index for index in map(find, columns.secrets) if index is not None)
    unit, second, label = (
        require(name) if name else None
        for name in (columns.unit, columns.pair or columns.target, columns.label)
    )
    if ({*text, *(part.at for part in parts)} & {*secrets, unit}) - {None}:
        raise InputError("the text column cannot also be the unit or a secret column")
    if label is not None and label in (*text, *secrets, second):
        raise InputError("labels are public, so their column cannot be a text or a secret column")
    spans = require("spans") if columns.needs_spans else find("spans")
    if columns.rows_are_units and any(map(_is_no_unit, names)):
        raise InputError(f"the unit {NO_UNIT!r} means no column, and one has that name; rename it")
    others = (at for at in range(len(names)) if at not in (*text, second, label))
    ids = () if columns.unit_is_chosen else tuple(at for at in others if is_id_column(names[at]))
    is_one_text = not columns.more_texts and second is None and label is None
    message = message_columns(names) if is_one_text and not columns.rows_are_units else None
    if message and (message.conversation in text or message.speaker in (unit, *text)):
        message = None
    return Layout(text, unit, spans, secrets, second, label, ids, parts, message)


def _fitted(layout: Layout, row: Row) -> Layout:
    """Less what the names allow and this row's cells do not: a chat's parts, or being a message."""
    at = layout.text[0]
    assert at is not None
    parts = [p for p in layout.parts if p.role != TOOLS or holds_tools(row.cells[p.at])]
    is_pair = any(part.role == ASSISTANT for part in parts)
    if is_pair or isinstance(content_of(row, at), list | tuple):
        parts += [] if is_pair else [Part(MESSAGES, at)]
        if layout.spans is not None:  # they count from the first message
            parts.sort(key=lambda part: part.role == TOOLS)
        return layout._replace(parts=tuple(parts), message=None)
    if layout.message is None or layout.unit is not None:
        return layout._replace(parts=())
    unit = layout.message.conversation
    ids = tuple(at for at in layout.ids if at != unit)
    return layout._replace(parts=(), unit=unit, ids=ids)


def _in_cell(row: Row, at: int | None, spans: Any) -> Record:
    content: Any = None if at is None else content_of(row, at)
    is_chat = isinstance(content, list | tuple)
    record = parse_chat(content, row.place) if is_chat else parse_text(content, row.place)
    return with_row_spans(record, content, spans, row.place) if spans else record


def _posted(row: Row, columns: MessageColumns) -> Posted:
    cells = (None if at is None else plain(row.cells[at]) for at in columns)
    return Posted(*("" if cell is None else scalar_text(cell) for cell in cells))


def unit_name(cell: Any, place: str, what: str = "unit") -> str:
    """One spelling for all the ways in which a file can hold the same id."""
    cell = plain(cell)
    if isinstance(cell, dict | list | tuple):
        raise InputError(f"{place}: the {what} must be one name or number")
    if cell is None or not (name := scalar_text(cell)):
        raise InputError(f"{place}: the {what} cell is empty; every record needs a {what}")
    return unicodedata.normalize("NFC", name)
