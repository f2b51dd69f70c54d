"""From a file or a dataset to records."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from io import IOBase
from pathlib import Path
from typing import Any

from selectivedp.errors import InputError
from selectivedp.files import StrPath
from selectivedp.records.columns import Columns, label_of
from selectivedp.records.content import check_size, checked_record
from selectivedp.records.formats import open_file
from selectivedp.records.markup import is_marked, load_marked
from selectivedp.records.record import Record
from selectivedp.records.rows import Row

Source = StrPath | Iterable[Any]


def load_records(
    source: Source,
    *,
    text_column: str | None = None,
    unit_column: str | None = None,
    secret_columns: Iterable[str] = (),
) -> list[Record]:
    """One record for each row of a file, a list, a DataFrame or a `datasets.Dataset`, in order.

    A row's own `spans` and the values of its secret columns are in `Record.spans`.
    """
    return list(read_records(source, Columns.of(text_column, unit_column, secret_columns)))


def load_labelled(
    source: Source, *, text_column: str | None = None, unit_column: str | None = None
) -> list[Record]:
    """Records whose spans are the true secrets.

    The source is a corrected file of `selectivedp label`, which brings its own units, or
    anything that `load_records` reads in which every row has `spans`.
    """
    if isinstance(source, str | os.PathLike) and is_marked(path := Path(source).expanduser()):
        records = load_marked(path)
        if unit_column and any(record.unit is None for record in records):
            raise InputError(f"{path} names no units; make it with `label --unit {unit_column}`")
        return records
    return list(read_records(source, Columns(text_column, unit_column, needs_spans=True)))


def read_records(source: Source, columns: Columns) -> Iterator[Record]:
    """Stream the records of a source; one that turns out to have no text is an error."""
    name = str(source) if isinstance(source, str | os.PathLike) else "the dataset"
    has_text = False
    unseen = {label_of(column): column for column in columns.secrets}  # a row may omit some
    for number, row in enumerate(rows_of(source, columns), 1):
        if isinstance(row, Record):
            place = f"record {number}"
            record = columns.ready_made(checked_record(row, place), place)
        else:
            place, record = row.place, columns.record(row)
            for column in row.names if unseen else ():
                unseen.pop(label_of(column), None)
        check_size(record, place)
        has_text = has_text or bool(record.text.strip())
        yield record
    if not has_text:
        raise InputError(f"{name} has no records with text")
    if unseen:
        raise InputError(f"{name} has no column {next(iter(unseen.values()))!r}")


def rows_of(source: Any, columns: Columns) -> Iterator[Any]:
    """A source's rows, or its records if it holds them already."""
    if isinstance(source, str | os.PathLike):
        yield from open_file(source, columns).rows()
    elif hasattr(source, "itertuples"):  # a DataFrame; iterating over it would give its header
        names = tuple(map(str, source.columns))
        for number, cells in enumerate(source.itertuples(index=False, name=None), 1):
            yield Row(f"row {number}", names, list(cells))
    elif isinstance(source, Mapping | bytes | IOBase) or not isinstance(source, Iterable):
        raise InputError(
            "expected a path, a list of records, a DataFrame or one split of a dataset, "
            f"found {type(source).__name__}"
        )
    elif isinstance(source, list | tuple) and source and all(map(_names_a_file, source)):
        raise InputError("these are files' names; give one path, or join their `load_records`")
    else:
        for number, item in enumerate(source, 1):
            yield item if isinstance(item, Record) else Row.of(f"record {number}", item)


def _names_a_file(item: Any) -> bool:
    is_name = isinstance(item, str) and re.fullmatch(r".{1,200}\.\w{3,7}", item)
    return isinstance(item, os.PathLike) or bool(is_name and os.path.isfile(item))  # noqa: PTH113
