"""The file formats, each read as a stream of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from selectivedp.errors import InputError
from selectivedp.records.columns import Columns
from selectivedp.records.delimited import DelimitedFile
from selectivedp.records.header import find_header
from selectivedp.records.id_columns import is_id_column, nouns_of
from selectivedp.records.json_file import JsonFile
from selectivedp.records.markup import is_marked, load_marked
from selectivedp.records.names import is_header
from selectivedp.records.paths import FORMATS
from selectivedp.records.rows import Row, parse_json
from selectivedp.records.text_files import format_of, open_bytes, read_lines
from selectivedp.records.workbook import Workbook

_LONGEST_HEADER = 10_000  # characters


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


def _open_json(path: Path, columns: Columns) -> JsonFile | LinesFile:
    try:
        return JsonFile.of(path, parse_json("".join(read_lines(path)), str(path)), columns)
    except InputError:
        lines = LinesFile(path, is_json=True)  # `datasets` writes JSON Lines under this suffix
        if _starts_well(lines):
            return lines
        raise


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
            with open_bytes(self.path) as content, pyarrow.parquet.ParquetFile(content) as file:
                yield from file.iter_batches(batch_size=1024)
        except (pyarrow.ArrowException, OSError):
            raise InputError(f"{self.path}: not a readable Parquet file") from None

    def rows(self) -> Iterator[Row]:
        number = 0
        for batch in self.batches():
            names = tuple(batch.schema.names)
            used = self.columns.used_among(names)
            try:
                cells = [
                    column.to_pylist() if at in used else [None] * len(batch)
                    for at, column in enumerate(batch.columns)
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
            turns = [
                {"role": t.role, "content": record.text[t.start : t.end]} for t in record.turns
            ]
            yield Row(f"{self.path}, record {number}", (), [turns or record.text])


DataFile = LinesFile | MarkedFile | JsonFile | DelimitedFile | ParquetFile | Workbook


def open_file(path: Path, columns: Columns) -> DataFile:
    """The reader for a file, chosen by its suffix."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    match format_of(path):
        case ".txt" if is_marked(path):
            return MarkedFile(path)
        case ".txt" if _has_header(path, columns):
            return DelimitedFile.open(path, columns)
        case ".txt":
            return LinesFile(path, is_json=False)
        case ".jsonl" | ".ndjson":
            is_list = next(read_lines(path), "").strip() in ("[", "{")  # indented JSON
            return _open_json(path, columns) if is_list else LinesFile(path, is_json=True)
        case ".json":
            return _open_json(path, columns)
        case ".csv" | ".tsv":
            return DelimitedFile.open(path, columns)
        case ".xlsx":
            return Workbook(path, columns)
        case ".parquet":
            return ParquetFile(path, columns)
    raise InputError(f"{path}: unknown format; use {', '.join(FORMATS)}, perhaps with .gz")


def _has_header(path: Path, columns: Columns) -> bool:
    """Whether a text file is a table with tabs, as Excel saves one."""
    rows = (line[:_LONGEST_HEADER].rstrip("\r\n").split("\t") for line in read_lines(path))
    unquoted = ([cell.strip('"') for cell in row] for row in rows)
    first = next(unquoted, [])
    line, cells = find_header(enumerate(chain([first], unquoted), 1), columns)
    if len(cells) > 1 or (line == 1 and columns.is_text(cells[0])):
        return True
    # A header whose text column has another name must not pass for a record.
    return len(first) > 1 and all(map(is_header, first)) and any(map(_names_an_id, first))


def _names_an_id(name: str) -> bool:
    return is_id_column(name) and "id" in nouns_of(name)
