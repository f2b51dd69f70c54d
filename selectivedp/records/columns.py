"""Which column of a row means what, and the record that the row makes."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from selectivedp.errors import InputError
from selectivedp.records.content import (
    add_spans,
    join_turns,
    parse_chat,
    parse_text,
    split_turns,
    with_row_spans,
)
from selectivedp.records.occurrences import find_values
from selectivedp.records.record import Record
from selectivedp.records.rows import Row, parse_json, plain

_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*[{\]]")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")


class Layout(NamedTuple):
    """Positions among a row's cells."""

    text: tuple[int, ...]
    unit: int | None = None
    spans: int | None = None
    secrets: tuple[int, ...] = ()
    second: int | None = None
    label: int | None = None


@dataclass(frozen=True)
class Columns:
    """The columns that the user named. Their case, spaces and hyphens do not matter.

    If it `continues_chat`, the target goes on from a text's messages, and alone is learned.
    """

    text: str | None = None
    unit: str | None = None
    secrets: tuple[str, ...] = ()
    needs_spans: bool = False
    pair: str | None = None
    target: str | None = None
    label: str | None = None
    continues_chat: bool = False

    def __post_init__(self) -> None:
        if self.unit == "":
            raise InputError("the name of the unit column is empty")

    @classmethod
    def of(cls, text: str | None, unit: str | None, secrets: Iterable[str]) -> "Columns":
        return cls(text, unit, tuple(secrets.split(",") if isinstance(secrets, str) else secrets))

    def is_text(self, name: str) -> bool:
        return label_of(name) in ([label_of(self.text)] if self.text else ["TEXT", "MESSAGES"])

    def is_second_text(self, name: str) -> bool:
        return label_of(name) in map(label_of, filter(None, (self.pair, self.target)))

    def uses(self, name: str) -> bool:
        others = filter(
            None, ("spans", self.unit, self.pair, self.target, self.label, *self.secrets)
        )
        return self.is_text(name) or label_of(name) in map(label_of, others)

    def wanted_text(self) -> str:
        if self.text:
            return f"a column {self.text!r}"
        return "a column 'text' or 'messages' (name another with --text-column)"

    def layout(self, row: Row) -> Layout:
        """Where the row's columns are; `text` is the one cell that holds its text."""
        try:
            layout = _layout(self, row.names)
        except InputError as error:
            raise InputError(f"{row.place}: {error}") from None
        if len(layout.text) == 1:
            return layout
        filled = tuple(index for index in layout.text if plain(row.cells[index]))
        if len(filled) > 1:
            raise InputError(f"{row.place}: both 'text' and 'messages'; choose with --text-column")
        return layout._replace(text=filled or layout.text[:1])

    def record(self, row: Row) -> Record:
        layout = self.layout(row)
        content = content_of(row, layout.text[0])
        is_chat = isinstance(content, list | tuple)
        record = parse_chat(content, row.place) if is_chat else parse_text(content, row.place)
        if layout.spans is not None:
            record = with_row_spans(record, content, row.cells[layout.spans], row.place)
        if layout.second is not None:
            record = self._with_second(record, row, layout.second)
        if layout.unit is not None:
            record = replace(record, unit=unit_name(row.cells[layout.unit], row.place))
        if layout.label is not None:
            record = replace(record, label=unit_name(row.cells[layout.label], row.place, "label"))
        if layout.secrets:
            values = [
                (value, label_of(row.names[index]))
                for index in layout.secrets
                for value in cell_values(row.cells[index])
            ]
            if cut := next((label for value, label in values if _ROUNDED.fullmatch(value)), None):
                raise InputError(
                    f"{row.place}: a spreadsheet has rounded the secret in {cut}, as in 1.2E+15, "
                    "so it cannot be found in the text; save that column as text"
                )
            record = add_spans(record, find_values(record.text, values))
        return record

    def ready_made(self, record: Record, place: str) -> Record:
        """A record that a caller made has no columns, so it must bring all that they would give."""
        if named := self.secrets or (self.continues_chat and self.target and [self.target]):
            raise InputError(f"{place} is a Record, and so has no column {named[0]!r}")
        if record.unit is not None:
            return replace(record, unit=unit_name(record.unit, place))
        if self.unit:
            raise InputError(
                f"{place} is a Record with no unit, and so has no column {self.unit!r}; "
                "give unit_column to load_records too"
            )
        return record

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


@functools.lru_cache(maxsize=1024)
def label_of(name: str) -> str:
    """A column's name as a span label: " Order id" is ORDER_ID."""
    return "_".join(re.split(r"[\s_-]+", unicodedata.normalize("NFKC", name).strip())).upper()


def listed(names: Collection[str]) -> str:
    """Column names for a message, but none that looks like data: JSON keys can be."""
    shown = [repr(name) for name in names if re.fullmatch(r"[^\W\d][\w -]{0,29}", name)][:20]
    return ", ".join(shown + ["..."] * (len(shown) < len(names))) or "none"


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

    found = [find(name) for name in ([columns.text] if columns.text else ["text", "messages"])]
    text = tuple(index for index in found if index is not None) if names else (0,)
    if not text:
        if {"PROMPT", "COMPLETION"} <= set(map(label_of, names)):
            raise InputError(
                "for such pairs, train with --text-column prompt --target-column completion"
            )
        raise missing(columns.wanted_text())
    secrets = tuple(index for index in map(find, columns.secrets) if index is not None)
    unit, second, label = (
        require(name) if name else None
        for name in (columns.unit, columns.pair or columns.target, columns.label)
    )
    if set(text) & {*secrets, unit}:
        raise InputError("the text column cannot also be the unit or a secret column")
    if label is not None and label in (*text, *secrets, second):
        raise InputError("labels are public, so their column cannot be a text or a secret column")
    spans = require("spans") if columns.needs_spans else find("spans")
    return Layout(text, unit, spans, secrets, second, label)


def content_of(row: Row, at: int) -> Any:
    """A cell's text, or its messages, which it may hold as JSON."""
    content = plain(row.cells[at])
    if isinstance(content, str) and row.names and _LIST_OF_OBJECTS.match(content):
        label = label_of(row.names[at])
        if label == "MESSAGES" or (label != "TEXT" and '"role"' in content):
            return parse_json(content, f"{row.place}, messages")
    return content


def _scalar_text(cell: Any) -> str:
    """Spreadsheets and pandas turn 7 into 7.0 or " 7"; all are "7", and "007" is not."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    elif isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return re.sub(r"^(-?\d+)\.0+$", r"\1", str(cell).strip())


def unit_name(cell: Any, place: str, what: str = "unit") -> str:
    """One spelling for all the ways in which a file can hold the same id."""
    cell = plain(cell)
    if isinstance(cell, dict | list | tuple):
        raise InputError(f"{place}: the {what} must be one name or number")
    if cell is None or not (name := _scalar_text(cell)):
        raise InputError(f"{place}: the {what} cell is empty; every record needs a {what}")
    return unicodedata.normalize("NFC", name)


def cell_values(cell: Any) -> list[str]:
    """The values in a cell, which may be a list or an object, as text."""
    values, pending = [], [cell]
    while pending:
        cell = plain(pending.pop())
        if isinstance(cell, dict | list | tuple):
            pending += cell.values() if isinstance(cell, dict) else cell
        elif cell is not None:
            values.append(_scalar_text(cell))
    return values
