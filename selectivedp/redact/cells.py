"""The values within a cell, however deeply they are nested."""

import ast
import json
import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from selectivedp.detect.headers import Path
from selectivedp.errors import InputError
from selectivedp.records.rows import parse_json, plain, scalar_text
from selectivedp.records.text_files import SURROGATE

_FIELD_NAME = re.compile(r"[a-z][A-Za-z_]*\d?")
_BINARY = "\0"  # stands for bytes that are no text


class Value(NamedTuple):
    """A string, number or date in a cell, or a key that may be data, as text."""

    path: Path
    text: str
    is_key: bool = False

    @property
    def is_binary(self) -> bool:
        return self.text == _BINARY


Rewrite = Callable[[Value], str | None]  # the new text, or None to leave the value as it is


def values_in(cell: Any, column: str, typed: bool) -> list[Value]:
    """The values that `rewritten` would offer, in its order."""
    values: list[Value] = []
    rewritten(cell, (column,), values.append, typed)
    return values


def rewritten(cell: Any, path: Path, rewrite: Rewrite, typed: bool) -> Any:
    """The cell with its values rewritten; the same object if none was.

    A `typed` cell, as in Parquet, keeps its keys, and has null where text would not fit.
    """
    if isinstance(cell, dict):
        return _rewritten_object(cell, path, rewrite, typed)
    if isinstance(cell, list | tuple):
        # A Parquet map is a list of (key, value) tuples.
        is_entry = isinstance(cell, tuple) and len(cell) == 2 and isinstance(cell[0], str)
        paths = [path, (*path, cell[0])] if is_entry else [path] * len(cell)
        items = [rewritten(*pair, rewrite, typed) for pair in zip(cell, paths, strict=True)]
        is_same = all(new is old for new, old in zip(items, cell, strict=True))
        return cell if is_same else type(cell)(items)
    if isinstance(cell, str) and (parsed := _parsed(cell)):
        collection, write = parsed
        new = rewritten(collection, path, rewrite, typed=False)
        return cell if new is collection else write(new)
    text = _text_of(cell)
    if not text.strip() or (new := rewrite(Value(path, text))) is None:
        return cell
    if not typed or isinstance(cell, str):
        return new
    return new.encode() if isinstance(cell, bytes) else None


def _rewritten_object(cell: dict[Any, Any], path: Path, rewrite: Rewrite, typed: bool) -> Any:
    fields: dict[Any, Any] = {}
    is_same = True
    for key, old in cell.items():
        may_be_data = not typed and not _FIELD_NAME.fullmatch(str(key))
        new_key = rewrite(Value(path, _text_of(key), is_key=True)) if may_be_data else None
        new = rewritten(old, (*path, str(key)), rewrite, typed)
        is_same = is_same and new_key is None and new is old
        if new_key is not None and (new_key in fields or new_key in cell):
            new_key = f"{new_key} {len(fields) + 1}"
        fields[key if new_key is None else new_key] = new
    return cell if is_same else fields


def _text_of(cell: Any) -> str:
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            return _BINARY
    if isinstance(cell, str):
        return SURROGATE.sub("\ufffd", cell)
    return "" if isinstance(cell, bool) or plain(cell) is None else scalar_text(cell)


def _parsed(text: str) -> tuple[Any, Callable[[Any], str]] | None:
    """The list or object that a string spells as JSON or Python does, and how to spell it again.

    None unless that loses nothing, so that no part of the string goes unexamined.
    """
    if text[:1] not in ("[", "{"):
        return None
    try:
        return parse_json(text, ""), lambda new: json.dumps(new, ensure_ascii=False)
    except InputError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):  # one about an escape would quote it
            collection = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None
    return (collection, repr) if repr(collection) == text else None
