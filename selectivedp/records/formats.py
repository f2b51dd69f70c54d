"""The file formats, each read as a stream of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selectivedp.errors import InputError
from selectivedp.files import StrPath
from selectivedp.records.columns import Columns
from selectivedp.records.delimited import DelimitedFile
from selectivedp.records.markup import is_marked, load_marked
from selectivedp.records.rows import Row, parse_json, read_lines


@dataclass(frozen=True)
class LinesFile:
    """A record on each line that is not blank: plain text, or JSON."""

    path: Path
    is_json: bool

    def rows(self) -> Iterator[Row]:
        for number, line in enumerate(read_lines(self.path), 1):
            if not line.isspace():
                place, line = f"{self.path}, line {number}", line.rstrip("\r\n")
                # Files joined with `cat` have a byte-order mark where each part starts.
                item = parse_json(line.lstrip("\ufeff"), place) if self.is_json else line
                yield Row.of(place, item)


@dataclass(frozen=True, repr=False)
class JsonFile:
    """A list of records, alone or under `key` of an object; or a single record."""

    path: Path
    document: Any
    key: str | None = None

    @classmethod
    def open(cls, path: Path, columns: Columns) -> "JsonFile | LinesFile":
        try:
            document = parse_json("".join(read_lines(path)), str(path))
        except InputError:
            lines = LinesFile(path, is_json=True)  # `datasets` writes JSON Lines under this suffix
            if _starts_well(lines):
                return lines
            raise
        if isinstance(document, dict) and not any(map(columns.is_text, document)):
            lists = [key for key, value in document.items() if isinstance(value, list)]
            # One record with a list of tags is not a list of texts.
            if len(lists) == 1 and (len(document) == 1 or str not in map(type, document[lists[0]])):
                return cls(path, document, lists[0])
        return cls(path, document)

    def rows(self) -> Iterator[Row]:
        items = self.document if self.key is None else self.document[self.key]
        for number, item in enumerate(items if isinstance(items, list) else [items], 1):
            yield Row.of(f"{self.path}, record {number}", item)


def _starts_well(lines: LinesFile) -> bool:
    try:
        next(lines.rows(), None)
    except InputError:
        return False
    return True


@dataclass(frozen=True)
class ParquetFile:
    """Only the columns in use become Python values; other cells read as None."""

    path: Path
    columns: Columns

    def batches(self) -> Iterator[Any]:
        import pyarrow
        import pyarrow.parquet

        try:
            with pyarrow.parquet.ParquetFile(self.path) as file:
                yield from file.iter_batches(batch_size=1024)
        except (pyarrow.ArrowException, OSError):
            raise InputError(f"{self.path}: not a readable Parquet file") from None

    def rows(self) -> Iterator[Row]:
        number = 0
        for batch in self.batches():
            names = tuple(batch.schema.names)
            try:
                cells = [
                    column.to_pylist() if self.columns.uses(name) else [None] * len(batch)
                    for name, column in zip(names, batch.columns, strict=True)
                ]
            except ValueError:
                raise InputError(f"{self.path}: a column in use is not UTF-8 text") from None
            for row in zip(*cells, strict=True):
                number += 1
                yield Row(f"{self.path}, row {number}", names, list(row))


@dataclass(frozen=True)
class MarkedFile:
    """A file of `selectivedp label`. A row is a bare text or chat; `load_marked` has its marks."""

    path: Path

    def rows(self) -> Iterator[Row]:
        for number, record in enumerate(load_marked(self.path), 1):
            yield Row(f"{self.path}, record {number}", (), [record.messages() or record.text])


DataFile = LinesFile | MarkedFile | JsonFile | DelimitedFile | ParquetFile


def open_file(path: StrPath, columns: Columns) -> DataFile:
    """The reader for a file, chosen by its suffix."""
    path = Path(path).expanduser()
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}")
    match path.suffix.lower():
        case ".txt" if is_marked(path):
            return MarkedFile(path)
        case ".txt":
            return LinesFile(path, is_json=False)
        case ".jsonl" | ".ndjson":
            is_list = next(read_lines(path), "").strip() in ("[", "{")  # indented JSON
            return JsonFile.open(path, columns) if is_list else LinesFile(path, is_json=True)
        case ".json":
            return JsonFile.open(path, columns)
        case ".csv" | ".tsv":
            return DelimitedFile.open(path, columns)
        case ".parquet":
            return ParquetFile(path, columns)
    raise InputError(f"{path}: unknown format; use .txt, .jsonl, .json, .csv, .tsv or .parquet")
