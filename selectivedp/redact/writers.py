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
from selectivedp.records.content import shift_spans
from selectivedp.records.delimited import DelimitedFile
from selectivedp.records.formats import DataFile, JsonFile, LinesFile, ParquetFile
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
        else:
            _write_table(source, rows, file)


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
    row, layout, record = redacted
    if layout.spans is not None and _FORMULA.match(row.cells[layout.text[0]]):
        moved = replace(record, spans=shift_spans(record.spans, 1))  # past the apostrophe
        row.cells[layout.spans] = json.dumps(span_objects(moved), ensure_ascii=False)
    return row.cells


def _write_parquet(source: ParquetFile, rows: Iterator[RedactedRow], out: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    first = next(rows)
    rows = chain([first], rows)
    schema = _redacted_schema(pyarrow.parquet.read_schema(source.path), first)
    layout = first.layout
    changed = {layout.spans, *layout.secrets}
    changed.update(at for at, name in enumerate(schema.names) if source.columns.is_text(name))
    try:
        with pyarrow.parquet.ParquetWriter(out, schema) as writer:
            for batch in source.batches():
                cells = [_parquet_cells(redacted, schema) for redacted in islice(rows, len(batch))]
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
    """The same columns, but that secret ones hold text and `spans` has just the three fields.

    Metadata goes, since no detector reads it.
    """
    import pyarrow

    text, number = pyarrow.string(), pyarrow.int64()
    kinds = dict.fromkeys(first.layout.secrets, text)
    kinds |= {
        at: text for at in first.layout.text if pyarrow.types.is_dictionary(original[at].type)
    }
    if first.layout.spans is not None:
        span = pyarrow.struct({"start": number, "end": number, "label": text})
        kinds[first.layout.spans] = pyarrow.list_(span)
    fields = [field.remove_metadata() for field in original]
    for at, kind in kinds.items():
        if fields[at].type not in (kind, text, pyarrow.large_string()):
            fields[at] = fields[at].with_type(kind)
    return pyarrow.schema(fields)
