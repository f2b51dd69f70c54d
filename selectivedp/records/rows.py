"""Rows of any source, before their columns have a meaning."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from selectivedp.errors import InputError

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


class Row(NamedTuple):
    """Cells and their column names. A bare text or chat is one cell with no name."""

    place: str
    names: tuple[str, ...]
    cells: list[Any]

    @classmethod
    def of(cls, place: str, item: Any) -> "Row":
        if isinstance(item, Mapping):
            return cls(place, tuple(map(str, item)), list(item.values()))
        return cls(place, (), [item])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise KeyError
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)


def parse_json(text: str, place: str) -> Any:
    """Parse JSON, with errors that give the place and never the text."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        problem = f"not valid JSON ({error.msg.removesuffix(' at')} at {line}column {error.colno})"
    except KeyError:
        problem = "an object has the same key twice, so one value would be lost"
    except RecursionError:
        problem = "JSON is nested too deeply"
    except ValueError:
        problem = "a number is too long"
    raise InputError(f"{place}: {problem}")


def plain(cell: Any) -> Any:
    """A cell as a built-in value; None where numpy or pandas mean "missing"."""
    if cell is None or isinstance(cell, str):
        return cell
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    missing = type(cell).__name__ in ("NAType", "NaTType")
    return None if missing or (isinstance(cell, float) and cell != cell) else cell


def scalar_text(cell: Any) -> str:
    """Spreadsheets and pandas turn 7 into 7.0 or " 7"; all are "7", and "007" is not."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    elif isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = str(cell).strip()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text
