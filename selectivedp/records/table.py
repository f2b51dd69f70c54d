"""Rows of named cells, for data that is more than a text a row."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from selectivedp.errors import InputError
from selectivedp.records.chat_cells import collection_in, messages_in
from selectivedp.records.columns import Columns, unit_name
from selectivedp.records.content import check_size, parse_chat, parse_text, with_row_spans
from selectivedp.records.conversations import as_chats
from selectivedp.records.declared import declared_in
from selectivedp.records.id_columns import id_in, is_id_column
from selectivedp.records.layouts import MESSAGES, Part
from selectivedp.records.load import Source, rows_of
from selectivedp.records.names import label_of, listed
from selectivedp.records.paths import name_of
from selectivedp.records.record import Record
from selectivedp.records.roles import TOOLS
from selectivedp.records.rows import Row, plain

_DECIMAL_COMMA = re.compile(r"-?\d+,(?!\d{3}$)\d+")  # 1,234 may be a thousand and more


@dataclass(frozen=True)
class _AnyOf(Columns):
    keys: tuple[str, ...] = ()

    def is_text(self, name: str) -> bool:
        return label_of(name) in map(label_of, self.keys)

    def texts_among(self, names: Sequence[str]) -> list[int]:
        named = [at for at, name in enumerate(names) if self.is_text(name)]
        return named or (Columns().texts_among(names) if "messages" in self.keys else [])

    def uses(self, name: str) -> bool:
        return True

    def wanted_text(self) -> str:
        return f"a column {' or '.join(map(repr, self.keys))}"


class Cells:
    """One row of `read_table`, with methods that read a cell by its column's name.

    Case, spaces and hyphens in a name do not matter. A cell of the wrong kind, or a missing one
    that `text`, `name` or `chat` asks for, is an `InputError` that gives the row's place.
    """

    def __init__(self, row: Row) -> None:
        self.place, self.names, self._row = row.place, row.names, row
        self._cells: dict[str, list[Any]] = {}
        for name, cell in zip(row.names, row.cells, strict=False):
            self._cells.setdefault(label_of(name), []).append(cell)

    @classmethod
    def of(cls, place: str, item: Any) -> "Cells":
        """The fields of an object within a row."""
        return cls(Row.of(place, item))

    def __contains__(self, name: str) -> bool:
        return label_of(name) in self._cells

    def get(self, name: str) -> Any:
        """The cell as it is; None if it is absent or blank."""
        cells = self._cells.get(label_of(name), [None])
        if len(cells) > 1:
            raise InputError(f"{self.place}: several columns are named {name!r}")
        cell = plain(cells[0])
        return None if isinstance(cell, str) and not cell.strip() else cell

    def text(self, name: str) -> str:
        """The cell as text; empty if it is blank."""
        return check_size(parse_text(self._required(name), self.place), self.place).text

    def name(self, name: str) -> str:
        """An id or a label, in one spelling: 7.0 is "7", and "007" is not."""
        return unit_name(self._required(name), self.place, name)

    def number(self, name: str) -> float | None:
        """The cell as a finite number; None if it is absent or blank."""
        if (cell := self.get(name)) is None:
            return None
        text = str(cell).strip()
        try:
            number = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"{self.place}: {name} must be a number, written as in 1234.5")
        return number

    def nested(self, name: str) -> Any:
        """A list or an object, which a table's cell holds as JSON or as Python prints it."""
        return collection_in(self.get(name), f"{self.place}, {name}")

    def messages(self) -> list[Any]:
        """The messages of the row's chat, in `messages` or in any other known layout."""
        if "messages" not in self and Columns().texts_among(self.names):
            layout = Columns().layout(self._row)
            parts = layout.parts or [Part(MESSAGES, at) for at in layout.text_cells()]
            cells = [messages_in(self._row, part) for part in parts if part.role != TOOLS]
            if found := [message for cell in cells for message in cell.messages]:
                return found
        self._required("messages")
        if not isinstance(messages := self.nested("messages"), list | tuple):
            raise InputError(f"{self.place}: messages must be a list of messages")
        return list(messages)

    def chat(self, name: str = "messages") -> Record:
        """The cell's list of messages as a record, with their `spans` and the row's."""
        messages = self.messages() if name == "messages" else self.nested(name)
        if not isinstance(messages, list | tuple):
            raise InputError(f"{self.place}: {name} must be a list of messages")
        chat = check_size(parse_chat(messages, self.place), self.place)
        return with_row_spans(chat, messages, self.get("spans"), self.place)

    def ids(self) -> tuple[tuple[str, str], ...]:
        """The (column, id) of each cell that looks like a person's or a conversation's id."""
        cells = zip(self.names, self._row.cells, strict=False)
        return tuple((n, value) for n, cell in cells if is_id_column(n) and (value := id_in(cell)))

    def secrets(self, names: Iterable[str]) -> list[tuple[str, str]]:
        """The (value, label) of each secret in those of these columns that the row has."""
        wanted = set(map(label_of, names))
        positions = [at for at, name in enumerate(self.names) if label_of(name) in wanted]
        return declared_in(self._row, positions)

    @staticmethod
    def joined(rows: Iterable["Cells"]) -> Iterator["Cells"]:
        """The rows, with one that has `messages` for those that are one conversation's messages.

        Where their other cells differ, it has the list of them. A message's own `id` is left out.
        """
        conversations: dict[str, list[Row]] = {}
        for cells in rows:
            row, columns = cells._row, Columns()
            if columns.texts_among(row.names) and (message := columns.layout(row).message):
                name = unit_name(row.cells[message.conversation], row.place)
                conversations.setdefault(name, []).append(row)
            else:
                yield cells
        for messages in conversations.values():
            yield Cells.of(messages[0].place, _as_one(messages))

    def _required(self, name: str) -> Any:
        if name not in self:
            found = listed(self.names)
            raise InputError(f"{self.place}: expected a column {name!r}; the columns are {found}")
        return self.get(name)


def _as_one(rows: Sequence[Row]) -> dict[str, Any]:
    [chat] = as_chats(record for row in rows for record in Columns().records(row, 0))
    values: dict[str, dict[str, Any]] = defaultdict(dict)
    for row in rows:
        for name, cell in zip(row.names, row.cells, strict=True):
            if label_of(name) not in ("ID", "SPANS") and plain(cell) not in (None, ""):
                values[name][str(cell)] = cell
    distinct = {name: list(cells.values()) for name, cells in values.items()}
    others = {name: cells if cells[1:] else cells[0] for name, cells in distinct.items()}
    return others | {"messages": chat.messages(), "spans": chat.spans}


def read_table(source: Source, *keys: str) -> Iterator[Cells]:
    """Yield the rows of a table whose columns are more than a text, such as ratings.

    Args:
        source: A path, a list of dicts, a DataFrame or a `datasets.Dataset`.
        *keys: Names of columns that are expected. A file's header is known by any one of them.

    Examples:
        >>> [row] = read_table([{"Reply": "Thanks!", "Rating": "4.5"}], "reply")
        >>> row.text("reply"), row.number("rating")
        ('Thanks!', 4.5)
    """
    empty = True
    for row in rows_of(source, _AnyOf(keys=keys)):
        empty = False
        yield Cells(row) if isinstance(row, Row) else Cells.of("a record", None)
    if empty:
        raise InputError(f"{name_of(source)} has no rows")
