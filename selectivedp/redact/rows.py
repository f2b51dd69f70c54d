"""What redaction changes in one row of a file."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from selectivedp.records import Record
from selectivedp.records.columns import Layout, content_of
from selectivedp.records.declared import cell_values
from selectivedp.records.names import label_of
from selectivedp.records.rows import Row
from selectivedp.records.spans_file import span_objects
from selectivedp.redact.view import mask, replace_spans


@dataclass
class Summary:
    """What was done to a file, for the person who will pass it on."""

    records: int = 0
    secrets: int = 0
    copied: set[str] = field(default_factory=set)  # names of columns that no detector read
    blanked: set[str] = field(default_factory=set)  # names of fields of chat messages


class RedactedRow(NamedTuple):
    """A row with its new cells, and the record that they hold."""

    row: Row
    layout: Layout
    record: Record


def redact_row(
    row: Row,
    layout: Layout,
    record: Record,
    replacement: Callable[[str, str], str],
    unit_number: int,
    summary: Summary,
) -> RedactedRow:
    """Replace the secrets in the row's text, its secret columns, and its `spans`."""
    redacted, cells = replace_spans(record, replacement), list(row.cells)
    (text,) = layout.text
    content = content_of(row, text)
    if record.turns:
        pairs = zip(content, redacted.messages(), strict=True)
        messages = [_redact_message(old, new, summary) for old, new in pairs]
        cells[text] = _like(cells[text], messages)
    elif record.text:
        cells[text] = redacted.text
    if layout.spans is not None:  # the old offsets would give away each secret's length
        cells[layout.spans] = _like(cells[layout.spans], span_objects(redacted))
    for index in layout.secrets:
        label, values = label_of(row.names[index]), cell_values(cells[index])
        if index == layout.unit:  # units must stay apart
            cells[index] = mask(f"{label}_{unit_number}")
        elif any(values):
            cells[index] = replacement(", ".join(values), label)
    examined = {text, layout.spans, *layout.secrets}
    summary.copied.update(n for at, n in enumerate(row.names) if at not in examined)
    summary.records += 1
    summary.secrets += len(record.spans)
    return RedactedRow(row._replace(cells=cells), layout, redacted)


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
