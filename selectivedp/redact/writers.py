"""Writing redacted rows in the format, and the dialect, that they were read from."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from selectivedp.errors import InputError
from selectivedp.records import Record
from selectivedp.records.content import shift_spans
from selectivedp.records.delimited import DelimitedFile
from selectivedp.records.formats import DataFile, JsonFile, LinesFile, MarkedFile, ParquetFile
from selectivedp.records.markup import dump_unmarked
from selectivedp.records.rows import Row, read_lines
from selectivedp.records.spans_file import span_objects
from selectivedp.redact.rows import RedactedRow

# Signed numbers and phone numbers cannot call a function or name a cell.
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d\s.,()/%-]*(?:(?<=\d)[eE][-+]?\d+)?\Z))")


def write_like(source: DataFile, rows: Iterator[RedactedRow], out: Path) -> None:
    """Write the redacted rows of `source` to `out`."""
    if isinstance(source, ParquetFile):
        _write_parquet(source, rows, out)
        return
    with source.path.open("rb") as original:
        has_mark = original.read(3) == codecs.BOM_UTF8  # Excel needs it to read UTF-8
    encoding = "utf-8-sig" if has_mark and isinstance(source, DelimitedFile) else "utf-8"
    # Only JSON can hold half a surrogate pair, and a backslash escape is how it does so.
    with out.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        if isinstance(source, LinesFile):
            _write_lines(source, rows, file)
        elif isinstance(source, JsonFile):
            _write_json(source, rows, file)
        elif isinstance(source, MarkedFile):
            file.write(dump_unmarked(map(_with_unit_numbered, rows)))
        else:
            _write_table(source, rows, file)


def _with_unit_numbered(redacted: RedactedRow) -> Record:
    [record] = redacted.records
    return record if record.unit is None else replace(record, unit=str(redacted.unit_number))


def _item(row: Row) -> Any:
    return dict(zip(row.names, row.cells, strict=True)) if row.names else row.cells[0]


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def _write_lines(source: LinesFile, rows: Iterator[RedactedRow], file: TextIO) -> None:
    for line in read_lines(source.path):
        if not line.isspace():
            item = _item(next(rows).row)
            line = (json.dumps(item, ensure_ascii=False) if source.is_json else item) + _ending(
                line
            )
        file.write(line)


def _write_json(source: JsonFile, rows: Iterator[RedactedRow], file: TextIO) -> None:
    items = [_item(redacted.row) for redacted in rows]
    if source.key is not None:
        document = source.document | {source.key: items}
    else:
        document = items if isinstance(source.document, list) else items[0]
    json.dump(document, file, ensure_ascii=False, indent=2)
    file.write("\n")


def _write_table(source: DelimitedFile, rows: Iterator[RedactedRow], file: TextIO) -> None:
    ending = _ending(next(read_lines(source.path)))
    for cells in chain([list(source.header)], map(_table_cells, rows)):
        cells = [f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells]
        file.write(source.line(cells) + ending)


def _table_cells(redacted: RedactedRow) -> list[str]:
    cells, layout = redacted.row.cells, redacted.layout
    if layout.spans is None:
        return cells
    records = list(redacted.records)
    for index, at in enumerate(layout.text):
        if at is not None and _FORMULA.match(cells[at]):  # its spans move past the apostrophe
            records[index] = replace(records[index], spans=shift_spans(records[index].spans, 1))
    cells[layout.spans] = json.dumps(span_objects(records), ensure_ascii=False)
    return cells


def _write_parquet(source: ParquetFile, rows: Iterator[RedactedRow], out: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    first = next(rows)
    rows = chain([first], rows)
    schema = _redacted_schema(pyarrow.parquet.read_schema(source.path), first)
    # A batch's dictionary holds the values of other batches, and of rows that were filtered out.
    rebuilt = {
        at
        for at, field in enumerate(pyarrow.parquet.read_schema(source.path))
        if source.columns.uses(field.name)
        and (field.type != schema[at].type or "dictionary" in str(field.type))
    }
    try:
        with pyarrow.parquet.ParquetWriter(out, schema) as writer:
            for batch in source.batches():
                redacted = list(islice(rows, len(batch)))
                changed = rebuilt.union(*(row.changed for row in redacted))
                cells = [_parquet_cells(row, schema) for row in redacted]
                arrays = [
                    pyarrow.array([row[at] for row in cells], kind) if at in changed else batch[at]
                    for at, kind in enumerate(schema.types)
                ]
                writer.write_batch(pyarrow.record_batch(arrays, schema=schema))
    except pyarrow.ArrowException:
        raise InputError(f"{source.path}: its column types cannot hold the redacted rows") from None


def _parquet_cells(redacted: RedactedRow, schema: Any) -> list[Any]:
    cells, at = redacted.row.cells, redacted.layout.spans
    if at is not None and isinstance(cells[at], list) and not schema[at].type.num_fields:
        cells[at] = json.dumps(cells[at], ensure_ascii=False)  # was null, in a column of JSON
    return cells


def _redacted_schema(original: Any, first: RedactedRow) -> Any:
    """The same columns, but that secret ones hold text and `spans` has just its own fields.

    Metadata goes, since no detector reads it. Any column may be null, as a masked number is.
    """
    import pyarrow

    text, number = pyarrow.string(), pyarrow.int64()
    kinds = dict.fromkeys(first.layout.secrets, text)
    texts = [at for at in first.layout.text if at is not None]
    kinds |= {at: text for at in texts if pyarrow.types.is_dictionary(original[at].type)}
    if first.layout.spans is not None:
        column = {"column": text} if len(first.layout.text) > 1 else {}
        span = pyarrow.struct({"start": number, "end": number, "label": text} | column)
        kinds[first.layout.spans] = pyarrow.list_(span)
    fields = [field.remove_metadata().with_nullable(True) for field in original]
    for at, kind in kinds.items():
        if fields[at].type not in (kind, text, pyarrow.large_string()):
            fields[at] = fields[at].with_type(kind)
    return pyarrow.schema(fields)
