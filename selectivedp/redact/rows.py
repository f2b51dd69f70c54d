"""What redaction changes in one row of a file."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from selectivedp.records import Record
from selectivedp.records.columns import Layout
from selectivedp.records.declared import cell_values, declared_in
from selectivedp.records.layouts import MESSAGES, Part
from selectivedp.records.names import label_of
from selectivedp.records.rows import Row
from selectivedp.records.spans_file import span_objects
from selectivedp.redact.cells import Value, rewritten
from selectivedp.redact.chats import ChatWriter
from selectivedp.redact.others import UnitSecrets
from selectivedp.redact.view import mask, replace_spans
from selectivedp.spans import Span


@dataclass
class Summary:
    """What was done to a file, for the person who will pass it on."""

    records: int = 0
    secrets: int = 0  # in the text columns
    masked: Counter[str] = field(default_factory=Counter)  # changed cells of each other column
    examined: set[str] = field(default_factory=set)  # other columns that were read for secrets
    copied: set[str] = field(default_factory=set)  # columns that the user kept, unread
    blanked: set[str] = field(default_factory=set)  # names of fields of chat messages


class ExaminedRow(NamedTuple):
    """A row with the records of its text columns, and the values of its other columns."""

    row: Row
    layout: Layout
    records: list[Record]
    values: dict[int, list[Value]]  # by the column's position
    spans: dict[Value, list[Span]]
    typed: bool  # whether a cell must keep its type

    def note_in(self, secrets: UnitSecrets) -> UnitSecrets:
        """Add the row's secrets to its unit's, and return those."""
        secrets.add(declared_in(self.row, self.layout.secrets), self.records, self.spans.items())
        return secrets

    def has_secret_unit(self, secrets: UnitSecrets) -> bool:
        values = [] if self.layout.unit is None else self.values.get(self.layout.unit, [])
        return any(secrets.spans(value, self.spans[value]) for value in values)

    def with_unit_secret(self) -> "ExaminedRow":
        """The row as if its unit column were a secret column."""
        if (unit := self.layout.unit) is None:
            return self
        layout = self.layout._replace(secrets=(*self.layout.secrets, unit))
        return self._replace(layout=layout)


class RedactedRow(NamedTuple):
    """A row with its new cells, the records that they hold, and the positions that changed."""

    row: Row
    layout: Layout
    records: list[Record]
    changed: set[int]
    unit_number: int


@dataclass(frozen=True)
class RowRedactor:
    """Redacts the rows of one privacy unit. A value gets one replacement in all their columns."""

    unit_number: int
    secrets: UnitSecrets
    replacement: Callable[[str, str], str]
    summary: Summary

    def redact(self, examined: ExaminedRow) -> RedactedRow:
        row, layout = examined.row, examined.layout
        cells, records = list(row.cells), []
        for at, record in zip(layout.text, examined.records, strict=True):
            marked = self.secrets.marked(record)
            records.append(redacted := replace_spans(marked, self.replacement))
            self.summary.secrets += len(redacted.spans)
            if at is not None and redacted.turns:
                writer = ChatWriter(redacted, self.summary.blanked, examined.typed)
                for position, cell in writer.cells(row, layout.parts or [Part(MESSAGES, at)]):
                    cells[position] = cell
            elif at is not None:
                cells[at] = redacted.text or cells[at]
        if layout.spans is not None:  # the old offsets would give away each secret's length
            cells[layout.spans] = _like(cells[layout.spans], span_objects(records))
        own = {*layout.text_cells(), layout.spans}
        for at, name in enumerate(row.names):
            if at in own:
                continue
            if at in layout.secrets:
                cells[at] = self._secret_cell(cells[at], name, at == layout.unit, examined.typed)
            elif at in examined.values:
                cells[at] = self._other_cell(cells[at], name, examined)
                self.summary.examined.add(name)
            else:
                self.summary.copied.add(name)
            if cells[at] is not row.cells[at]:
                self.summary.masked[name] += 1
        changed = {at for at, cell in enumerate(cells) if cell is not row.cells[at]}
        return RedactedRow(row._replace(cells=cells), layout, records, changed, self.unit_number)

    def _secret_cell(self, cell: Any, name: str, is_unit: bool, typed: bool) -> Any:
        if is_unit:  # units must stay apart
            return mask(f"{label_of(name)}_{self.unit_number}")
        if any(values := cell_values(cell)):
            return self.replacement(", ".join(values), label_of(name))
        # Parquet's secret columns become text, which an empty list is not.
        return None if typed and not isinstance(cell, str) else cell

    def _other_cell(self, cell: Any, name: str, row: ExaminedRow) -> Any:
        def rewrite(value: Value) -> str | None:
            if not (spans := self.secrets.spans(value, row.spans[value])):
                return None
            return replace_spans(Record(value.text, spans=tuple(spans)), self.replacement).text

        return rewritten(cell, (name,), rewrite, row.typed)


def _like(old: Any, new: list[Any]) -> Any:
    """The new list, as JSON if the cell was."""
    return json.dumps(new, ensure_ascii=False) if isinstance(old, str) else new
