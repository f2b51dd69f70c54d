"""What redaction changes in one row of a file."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from selectivedp.records import Record
from selectivedp.records.columns import Layout, content_of
from selectivedp.records.declared import cell_values, declared_in
from selectivedp.records.names import label_of
from selectivedp.records.rows import Row
from selectivedp.records.spans_file import span_objects
from selectivedp.redact.cells import Value, rewritten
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

    def note_in(self, secrets: UnitSecrets) -> UnitSecrets:
        """Add the row's secrets to its unit's, and return those."""
        secrets.add(declared_in(self.row, self.layout.secrets), self.records, self.spans.items())
        return secrets

    def has_secret_unit(self, secrets: UnitSecrets) -> bool:
        values = [] if self.layout.unit is None else self.values.get(self.layout.unit, [])
        return any(secrets.spans(value, self.spans[value]) for value in values)

    def with_unit_secret(self) -> "ExaminedRow":
        """The row as if its unit column were a secret column."""
        unit = self.layout.unit
        assert unit is not None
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
    typed: bool  # whether a cell must keep its type
    summary: Summary

    def redact(self, examined: ExaminedRow) -> RedactedRow:
        row, layout = examined.row, examined.layout
        cells, records = list(row.cells), []
        for at, record in zip(layout.text, examined.records, strict=True):
            records.append(redacted := replace_spans(self.secrets.marked(record), self.replacement))
            self.summary.secrets += len(redacted.spans)
            if at is not None:
                cells[at] = self._text_cell(row, at, redacted)
        if layout.spans is not None:  # the old offsets would give away each secret's length
            cells[layout.spans] = _like(cells[layout.spans], span_objects(records))
        for at, name in enumerate(row.names):
            if at in (*layout.text, layout.spans):
                continue
            if at in layout.secrets:
                cells[at] = self._secret_cell(cells[at], name, is_unit=at == layout.unit)
            elif at in examined.values:
                cells[at] = self._other_cell(cells[at], name, examined.spans)
                self.summary.examined.add(name)
            else:
                self.summary.copied.add(name)
            if cells[at] is not row.cells[at]:
                self.summary.masked[name] += 1
        changed = {at for at, cell in enumerate(cells) if cell is not row.cells[at]}
        return RedactedRow(row._replace(cells=cells), layout, records, changed, self.unit_number)

    def _text_cell(self, row: Row, at: int, redacted: Record) -> Any:
        if not redacted.turns:
            return redacted.text or row.cells[at]
        pairs = zip(content_of(row, at), redacted.messages(), strict=True)
        return _like(row.cells[at], [_redact_message(*pair, self.summary) for pair in pairs])

    def _secret_cell(self, cell: Any, name: str, is_unit: bool) -> Any:
        if is_unit:  # units must stay apart
            return mask(f"{label_of(name)}_{self.unit_number}")
        if any(values := cell_values(cell)):
            return self.replacement(", ".join(values), label_of(name))
        # Parquet's secret columns become text, which an empty list is not.
        return None if self.typed and not isinstance(cell, str) else cell

    def _other_cell(self, cell: Any, name: str, found: Mapping[Value, list[Span]]) -> Any:
        def rewrite(value: Value) -> str | None:
            if not (spans := self.secrets.spans(value, found[value])):
                return None
            return replace_spans(Record(value.text, spans=tuple(spans)), self.replacement).text

        return rewritten(cell, (name,), rewrite, self.typed)


def _like(old: Any, new: list[Any]) -> Any:
    """The new list, as JSON if the cell was."""
    return json.dumps(new, ensure_ascii=False) if isinstance(old, str) else new


def _redact_message(
    message: Mapping[str, Any], redacted: dict[str, str], summary: Summary
) -> dict[str, Any]:
    """No detector reads a message's other fields, so all but flags such as `weight` are blanked."""
    new, content = {**message, "role": redacted["role"]}, redacted["content"]
    for name, value in message.items():
        if name == "content" and isinstance(value, list) and value:
            part = value[0]
            kind = {"type": part["type"]} if isinstance(part, dict) and "type" in part else {}
            new[name] = [content if isinstance(part, str) else kind | {"text": content}]
        elif name == "content":
            new[name] = content or value
        elif name != "role" and value and value != 1:
            new[name] = mask(label_of(name)) if isinstance(value, str) and name != "spans" else None
            summary.blanked.add(name)
    return new
