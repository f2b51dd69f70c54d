"""A file that is one JSON document."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from selectivedp.records.columns import Columns
from selectivedp.records.messages import is_message
from selectivedp.records.rows import Row

# How a document holds its records. The last three are `orient`s of pandas' `to_json`.
Shape = Literal["list", "single", "wrapped", "lists", "columns", "index", "split"]


@dataclass(frozen=True, repr=False)
class JsonFile:
    """The records of a document. If it is "wrapped", they are a list under its `key`."""

    path: Path
    document: Any
    shape: Shape
    key: str | None = None

    @classmethod
    def of(cls, path: Path, document: Any, columns: Columns) -> "JsonFile":
        if not isinstance(document, dict):
            return cls(path, document, "list" if isinstance(document, list) else "single")
        if shape := _table_shape(document, columns):
            return cls(path, document, shape)
        key = _wrapping_key(document, columns)
        return cls(path, document, "single" if key is None else "wrapped", key)

    def rows(self) -> Iterator[Row]:
        for number, item in enumerate(self._items(), 1):
            yield Row.of(f"{self.path}, record {number}", item)

    def _items(self) -> list[Any]:
        document = self.document
        match self.shape:
            case "single":
                return [document]
            case "wrapped":
                return document[self.key]
            case "lists":
                return _objects(document, zip(*document.values(), strict=True))
            case "columns":
                labels = next(iter(document.values()))
                return [{name: cells[at] for name, cells in document.items()} for at in labels]
            case "index":
                return list(document.values())
            case "split":
                return _objects(document["columns"], document["data"])
        return document

    def holding(self, items: list[Any]) -> Any:
        """A document of this shape with other records. Row labels may be secret, and are lost."""
        match self.shape:
            case "single":
                return items[0]
            case "wrapped":
                return self.document | {self.key: items}
            case "lists":
                return {name: [item[name] for item in items] for name in self.document}
            case "columns":
                return {name: dict(enumerate(i[name] for i in items)) for name in self.document}
            case "index":
                return dict(enumerate(items))
            case "split":
                index = {"index": list(range(len(items)))} if "index" in self.document else {}
                return self.document | index | {"data": [list(item.values()) for item in items]}
        return items


def _objects(names: Any, rows: Any) -> list[dict[str, Any]]:
    return [dict(zip(names, row, strict=True)) for row in rows]


def _table_shape(document: dict[str, Any], columns: Columns) -> Shape | None:
    match document:
        case {"columns": list(names), "data": list(rows), **rest} if set(rest) <= {"index"}:
            fits = all(isinstance(row, list) and len(row) == len(names) for row in rows)
            return "split" if fits and len(set(map(str, names))) == len(names) else None
    values, texts = list(document.values()), columns.texts_among(tuple(document))
    if values and all(isinstance(value, dict) for value in values):
        if not texts:
            return "index" if columns.texts_among(tuple(values[0])) else None
        return "columns" if all(value.keys() == values[0].keys() for value in values) else None
    if texts and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        is_one_chat = any(isinstance(cell, dict) for cell in values[texts[0]])
        return None if is_one_chat else "lists"
    return None


def _wrapping_key(document: dict[str, Any], columns: Columns) -> str | None:
    lists = [key for key, value in document.items() if isinstance(value, list)]
    if len(lists) != 1:
        return None
    items = document[lists[0]]
    if columns.texts_among(tuple(document)):
        # Under "conversations" or "messages" stand one chat's messages, or else the records.
        are_rows = bool(items) and all(_is_row(item, columns) for item in items)
        return lists[0] if are_rows and columns.texts_among((lists[0],)) else None
    # One record with a list of tags is not a list of texts.
    return lists[0] if len(document) == 1 or str not in map(type, items) else None


def _is_row(item: Any, columns: Columns) -> bool:
    if isinstance(item, dict):
        return not is_message(item) and bool(columns.texts_among(tuple(item)))
    return isinstance(item, list)
