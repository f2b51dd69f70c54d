"""The file that `selectivedp detect` writes, and the side file that says what it was made for."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from selectivedp.errors import InputError
from selectivedp.files import StrPath, write_text
from selectivedp.records.content import add_spans, parse_spans, spans_by_column
from selectivedp.records.formats import LinesFile
from selectivedp.records.record import Record, by_row
from selectivedp.records.rows import parse_json
from selectivedp.records.text_files import read_lines

FORMAT_VERSION = 2

_ADVICE = "run `selectivedp detect` on this data, with the same options"


@dataclass(frozen=True, repr=False)
class Outline:
    """What may be kept about the rows of some data, beside that data.

    There is one checksum for all rows, since a single row could be guessed from its own.
    A side file of format 1 has neither `own_spans` nor `checksum`.
    """

    lengths: list[int]
    units: list[int]  # for each row, the position of its unit's first row
    own_spans: int | None  # from secret columns and `spans`, on which detection builds
    checksum: str | None  # of the texts and those spans, in order

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Outline":
        lengths, units, own_spans = [], [], 0
        firsts: dict[str, int] = {}
        digest = hashlib.sha256()
        for index, row in enumerate(by_row(records)):
            lengths.append(length_of(row))
            units.append(index if row[0].unit is None else firsts.setdefault(row[0].unit, index))
            own_spans += sum(len(record.spans) for record in row)
            content = [(r.text, [(int(s.start), int(s.end)) for s in r.spans]) for r in row]
            digest.update(json.dumps(content).encode())
        return cls(lengths, units, own_spans, digest.hexdigest())

    def last_rows(self) -> dict[int, int]:
        """The position of each unit's last row."""
        return {unit: index for index, unit in enumerate(self.units)}


class _SideFile(NamedTuple):
    detector: str
    outline: Outline


def length_of(row: Sequence[Record]) -> int:
    return sum(len(record.text) for record in row)


def attach_spans(records: Sequence[Record], path: StrPath) -> Iterator[Record]:
    """Yield the records, each with the spans that `detect_file` found added to its own.

    Spans that were made for other texts, another order, other units or other secret columns are
    refused, since they would leave secrets visible. That check needs the side file, PATH.meta.
    Without it, only the number of lines, the offsets and any span's `text` are checked.

    Args:
        records: The data, read with the columns that detection was given.
        path: The file that `detect_file` or `selectivedp detect` wrote.

    Examples:
        >>> import tempfile
        >>> from selectivedp.detect import detect_file
        >>> from selectivedp.records import load_records
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     data, spans = Path(folder, "notes.jsonl"), Path(folder, "spans.jsonl")
        ...     _ = data.write_text('{"text": "My PIN is 4821."}')
        ...     detect_file(data, spans, "digits")
        ...     [record] = attach_spans(load_records(data), spans)
        >>> record.spans
        (Span(start=10, end=14, label='NUMBER'),)
    """
    path = Path(path).expanduser()
    check_spans_file(path, Outline.of(records))
    return chain.from_iterable(with_spans(by_row(records), path))


def spans_detector(path: StrPath) -> str | None:
    """The name of the detector that made a spans file; None if it has no side file."""
    side = _read_side_file(Path(path).expanduser())
    return side.detector if side else None


def span_objects(row: Sequence[Record]) -> list[dict[str, int | str]]:
    """A row's spans as they are written. Among several text columns, each names its own."""
    return [
        span._asdict() | ({"column": record.column} if record.column else {})
        for record in row
        for span in record.spans
    ]


def write_side_file(path: Path, detector: str, outline: Outline) -> None:
    facts = {"format_version": FORMAT_VERSION, "detector": detector, **vars(outline)}
    write_text(_side_path(path), json.dumps(facts) + "\n")


def check_spans_file(path: Path, outline: Outline) -> None:
    """Refuse a spans file that was made for other records, as far as that can be told."""
    if not path.is_file():
        raise InputError(f"{path} is not a file; make it with `selectivedp detect`")
    count = sum(not line.isspace() for line in read_lines(path))
    if count != len(outline.lengths):
        raise InputError(f"{path} has {count} lines for {len(outline.lengths)} records; {_ADVICE}")
    if not (side := _read_side_file(path)):
        return
    if len(side.outline.lengths) != count:
        raise InputError(f"{path} does not match {_side_path(path)}; {_ADVICE}")
    if difference := _difference(side.outline, outline):
        raise InputError(f"{path} was made {difference}; {_ADVICE}")


def with_spans(rows: Iterable[Sequence[Record]], path: Path) -> Iterator[list[Record]]:
    """Stream each row's records with the spans of its line added."""
    for row, line in zip(rows, LinesFile(path, is_json=True).rows(), strict=True):
        cell = dict(zip(line.names, line.cells, strict=False)).get("spans")
        if not isinstance(cell, list):
            raise InputError(f'{line.place}: expected {{"spans": [...]}}')
        parts = spans_by_column(cell, [record.column or "text" for record in row], line.place)
        yield [_with_items(*pair, line.place) for pair in zip(row, parts, strict=True)]


def _with_items(record: Record, items: list[Any], place: str) -> Record:
    spans = parse_spans(items, len(record.text), place)
    for item, (start, end, _) in zip(items, spans, strict=True):
        value = item.get("text") if isinstance(item, Mapping) else None
        if isinstance(value, str) and value != record.text[start:end]:
            raise InputError(f"{place}: a span's 'text' is not what the record has at its offsets")
    return add_spans(record, spans)


def _difference(made_for: Outline, given: Outline) -> str | None:
    for number, (old, new) in enumerate(zip(made_for.lengths, given.lengths, strict=True), 1):
        if old != new:
            return f"for another text of record {number}, or with another --text-column"
    # Detection looks across a unit. In narrower units, one person's masks would depend on
    # another's secrets; in wider ones, a mention in another row would stay visible.
    if made_for.units != given.units:
        return "with another --unit, or for rows in another order"
    if made_for.checksum is None:
        return None
    if made_for.own_spans != given.own_spans:
        return "with other --secret-columns, or for other secrets in the data's own columns"
    if made_for.checksum != given.checksum:
        return "for other text, rows in another order, or other text or secret columns"
    return None


def _side_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.meta")


def _read_side_file(path: Path) -> _SideFile | None:
    side = _side_path(path)
    if not side.exists():
        return None
    facts = parse_json("".join(read_lines(side)), str(side))
    match facts:
        case {"detector": str(detector), "lengths": list(lengths), "units": list(units)} if (
            _are_positions(units, len(lengths))
        ):
            match facts:
                case {"format_version": 1}:
                    return _SideFile(detector, Outline(lengths, units, None, None))
                case {"format_version": 2, "own_spans": int(count), "checksum": str(checksum)}:
                    return _SideFile(detector, Outline(lengths, units, count, checksum))
    raise InputError(f"{side} is not a side file that this version can read; move or remove it")


def _are_positions(units: list[object], count: int) -> bool:
    return len(units) == count and all(
        isinstance(unit, int) and 0 <= unit < count for unit in units
    )
