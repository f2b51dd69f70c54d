"""From a file or a dataset to records."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from io import IOBase
from pathlib import Path
from typing import Any

from selectivedp.errors import InputError
from selectivedp.files import StrPath
from selectivedp.records.columns import Columns, Names
from selectivedp.records.content import add_spans, check_size, checked_record
from selectivedp.records.declared import Declared, declared_in
from selectivedp.records.formats import open_file
from selectivedp.records.markup import is_marked, load_marked
from selectivedp.records.names import label_of
from selectivedp.records.occurrences import Values
from selectivedp.records.record import Record
from selectivedp.records.rows import Row
from selectivedp.records.store import stored

Source = StrPath | Iterable[Any]


def load_records(
    source: Source,
    *,
    text_column: Names | None = None,
    unit_column: str | None = None,
    secret_columns: Iterable[str] = (),
) -> list[Record]:
    """Read a file or a dataset into records, one for each row, in order.

    No detector is run. A record's spans are its row's own `spans` and the marks from
    `secret_columns`.

    Args:
        source: A path, a list of strings or dicts, a DataFrame or a `datasets.Dataset`.
            docs/data.md lists the formats.
        text_column: The column of text or of chat messages, if it is not `text` or `messages`.
            With a list of names, a row gives a record for each, and they are in one unit.
        unit_column: Rows that share its value are one privacy unit. With "none", each row is one.
        secret_columns: Their values are marked wherever the text of the same unit has them.

    Raises:
        InputError: If a row cannot be read, a named column is missing, or no row has any text.

    Examples:
        The name in Ann's second row is marked in her first too:

        >>> rows = [
        ...     {"user": 7, "name": "", "text": "This is Ann."},
        ...     {"user": 7, "name": "Ann", "text": "Where is my parcel?"},
        ... ]
        >>> first, second = load_records(rows, unit_column="user", secret_columns=["name"])
        >>> first.unit, first.spans
        ('7', (Span(start=8, end=11, label='NAME'),))
    """
    return list(read_records(source, Columns.of(text_column, unit_column, secret_columns)))


def load_labelled(
    source: Source, *, text_column: Names | None = None, unit_column: str | None = None
) -> list[Record]:
    """Read a labelled sample, whose spans are the true secrets, for `measure_detector`.

    Args:
        source: A corrected file of `selectivedp label`, which brings its own units, or anything
            that `load_records` reads in which every row has `spans`.
        text_column: As for `load_records`.
        unit_column: As for `load_records`.

    Examples:
        >>> rows = [{"text": "Call Ann.", "spans": [{"start": 5, "end": 8, "label": "PERSON"}]}]
        >>> load_labelled(rows)[0].spans
        (Span(start=5, end=8, label='PERSON'),)
    """
    columns = replace(Columns.of(text_column, unit_column, ()), needs_spans=True)
    return list(read_records(source, columns))


def read_records(source: Source, columns: Columns) -> Iterator[Record]:
    """Read records one at a time, where `load_records` returns a list of them all.

    A bad row, or a source with no text, raises `InputError` only when the reading gets that far.

    Args:
        source: As for `load_records`.
        columns: Which columns to read.

    Examples:
        >>> rows = [{"note": "Hello."}, {"note": "Goodbye."}]
        >>> [record.text for record in read_records(rows, Columns(text="note"))]
        ['Hello.', 'Goodbye.']
    """
    if isinstance(source, str | os.PathLike) and is_marked(path := Path(source).expanduser()):
        return iter(_labelling_file(path, columns))
    if columns.unit and columns.secrets:
        return _with_their_units_secrets(source, columns)
    return (
        add_spans(record, Values(secrets).find(record.text)) if secrets else record
        for record, secrets in _read(source, columns)
    )


def _labelling_file(path: Path, columns: Columns) -> list[Record]:
    """Its records bring their text, their units and their marks, and it has no other column."""
    if named := [*columns.secrets, *filter(None, (columns.pair, columns.target, columns.label))]:
        raise InputError(f"{path} is a labelling file, and so has no column {named[0]!r}")
    records = load_marked(path)
    if columns.unit and any(record.unit is None for record in records):
        raise InputError(f"{path} names no units; make it with `label --unit {columns.unit}`")
    return records


def _with_their_units_secrets(source: Source, columns: Columns) -> Iterator[Record]:
    """A unit's last row may declare a secret that its first mentions, so this takes two passes."""
    declared = Declared()

    def noted() -> Iterator[Record]:
        for record, secrets in _read(source, columns):
            assert record.unit is not None
            declared.add(record.unit, secrets)
            yield record

    if isinstance(source, str | os.PathLike | Sized):  # it can be read again
        for _ in noted():
            pass
        records = noted()
    else:
        records = (record for [record] in stored([record] for record in noted()))
    yield from map(declared.marked, records)


def _read(source: Source, columns: Columns) -> Iterator[tuple[Record, list[tuple[str, str]]]]:
    """Each record, with the (value, label) of each secret that its row declares."""
    name = str(source) if isinstance(source, str | os.PathLike) else "the dataset"
    has_text = False
    optional = columns.secrets + (columns.texts if columns.more_texts else ())  # in any one row
    unseen = {label_of(column): column for column in optional}
    for number, row in enumerate(rows_of(source, columns), 1):
        if isinstance(row, Record):
            place, secrets = f"record {number}", []
            records = [columns.ready_made(checked_record(row, place), place)]
        else:
            place, records = row.place, columns.records(row, number)
            secrets = declared_in(row, columns.layout(row).secrets) if columns.secrets else []
            for column in row.names if unseen else ():
                unseen.pop(label_of(column), None)
        for record in records:
            has_text = has_text or bool(record.text.strip())
            yield check_size(record, place), secrets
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
