"""The secrets that the user declares by naming their columns."""

import ast
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from typing import Any

from selectivedp.errors import InputError
from selectivedp.records.content import add_spans
from selectivedp.records.names import label_of
from selectivedp.records.occurrences import Values
from selectivedp.records.record import Record
from selectivedp.records.rows import Row, plain, scalar_text

_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")
_COLLECTION = re.compile(r"""\[.*\]|\{.*\}|\(\s*(?:['"]|\d+,).*\)""", re.DOTALL)
_ITEM = re.compile(
    r"""(?P<quoted>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?P<key>\s*:)?"""
    r"""|[\w.]+\(|dtype=[^)]*|[bu](?=['"])"""  # what Python and NumPy print around a value
    r"""|(?P<bare>[^\s\[\]{}(),:][^\[\]{}(),]*)"""
)
_NO_ITEM = ("None", "True", "False", "nan")


class Declared:
    """Collects the values of each privacy unit's secret columns, and marks them in its text.

    The values of one unit are never sought in another.
    """

    def __init__(self) -> None:
        self._by_unit: dict[str, Values] = defaultdict(Values)

    def add(self, unit: str, values: Iterable[tuple[str, str]]) -> None:
        """Add (value, label) pairs to a unit."""
        self._by_unit[unit].add(values)

    def marked(self, record: Record) -> Record:
        """The record with a span on each mention of its unit's secrets."""
        values = None if record.unit is None else self._by_unit.get(record.unit)
        return add_spans(record, values.find(record.text)) if values else record


def declared_in(row: Row, positions: Iterable[int]) -> list[tuple[str, str]]:
    """The (value, label) of each secret in these cells of a row."""
    values = [
        (value, label_of(row.names[at])) for at in positions for value in cell_values(row.cells[at])
    ]
    if cut := next((label for value, label in values if _ROUNDED.fullmatch(value)), None):
        raise InputError(
            f"{row.place}: a spreadsheet has rounded the secret in {cut}, as in 1.2E+15, "
            "so it cannot be found in the text; save that column as text"
        )
    return values


def cell_values(cell: Any) -> list[str]:
    """The values in a cell, as text. It may hold a list or an object, even as a string."""
    values, pending = [], [cell]
    while pending:
        cell = plain(pending.pop())
        if isinstance(cell, dict | list | tuple | set | frozenset):
            pending += cell.values() if isinstance(cell, dict) else cell
        elif isinstance(cell, str) and _COLLECTION.fullmatch(cell.strip()):
            try:
                pending.append(json.loads(cell, parse_int=str, parse_float=str, strict=False))
            except (ValueError, RecursionError):
                items = list(_printed_items(cell))
                # Brackets may be part of the secret, as in a password.
                values += [cell.strip(), *items] if items else []
        elif isinstance(cell, datetime) and cell.time() == time.min:  # as Excel holds a date
            values += [cell.date().isoformat()]
        elif cell is not None:
            values.append(scalar_text(cell))
    return values


def _printed_items(text: str) -> Iterator[str]:
    """The values of a collection as Python prints it, NumPy (no commas) or a person (no quotes)."""
    for item in _ITEM.finditer(text):
        if item["quoted"] and not item["key"]:
            yield _unquoted(item["quoted"])
        elif (bare := (item["bare"] or "").strip()) and bare not in _NO_ITEM:
            is_numbers = re.fullmatch(r"[\d\s.]+", bare)
            yield from map(scalar_text, bare.split() if is_numbers else [bare])


def _unquoted(literal: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):  # one about an escape would quote it
            return ast.literal_eval(literal)
    except (ValueError, SyntaxError):
        return literal[1:-1]
