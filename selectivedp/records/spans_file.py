"""The file that `selectivedp detect` writes, and the side file that says what it was made for."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from selectivedp.errors import InputError
from selectivedp.files import StrPath, write_text
from selectivedp.records.content import add_spans, parse_spans
from selectivedp.records.formats import LinesFile
from selectivedp.records.record import Record
from selectivedp.records.rows import parse_json, read_lines

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)
class Outline:
    """What can be kept about records without their text or a hash of it, which could be guessed."""

    lengths: list[int]
    units: list[int]  # for each record, the position of its unit's first record

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Outline":
        outline = cls([], [])
        firsts: dict[str, int] = {}
        for index, record in enumerate(records):
            outline.lengths.append(len(record.text))
            first = index if record.unit is None else firsts.setdefault(record.unit, index)
            outline.units.append(first)
        return outline

    def last_records(self) -> dict[int, int]:
        """The position of each unit's last record."""
        return {unit: index for index, unit in enumerate(self.units)}


def attach_spans(records: Sequence[Record], path: StrPath) -> Iterator[Record]:
    """The records with the spans that `selectivedp detect` found in them added to their own.

    Spans that can be seen to belong to other text are refused: they would leave secrets visible.
    """
    path = Path(path).expanduser()
    check_spans_file(path, Outline.of(records))
    return with_spans(records, path)


def spans_detector(path: StrPath) -> str | None:
    """The name of the detector that made a spans file; None if it has no side file."""
    side = _read_side_file(Path(path).expanduser())
    return side[0] if side else None


def span_objects(record: Record) -> list[dict[str, int | str]]:
    return [span._asdict() for span in record.spans]


def write_side_file(path: Path, detector: str, outline: Outline) -> None:
    facts = {"format_version": FORMAT_VERSION, "detector": detector, **asdict(outline)}
    write_text(_side_path(path), json.dumps(facts) + "\n")


def check_spans_file(path: Path, outline: Outline) -> None:
    """Refuse a spans file that was made for other records, as far as that can be told."""
    if not path.is_file():
        raise InputError(f"{path} is not a file; make it with `selectivedp detect`")
    advice = "run `selectivedp detect` on this data, with the same options"
    count = sum(not line.isspace() for line in read_lines(path))
    if count != len(outline.lengths):
        raise InputError(f"{path} has {count} lines for {len(outline.lengths)} records; {advice}")
    if not (side := _read_side_file(path)):
        return
    made_for = side[1]
    if len(made_for.lengths) != count:
        raise InputError(f"{path} does not match {_side_path(path)}; {advice}")
    for index, (length, first) in enumerate(zip(made_for.lengths, made_for.units, strict=True)):
        if length != outline.lengths[index]:
            raise InputError(f"{path} was made for another text of record {index + 1}; {advice}")
        # Detection looks across a unit, so one person's masks would depend on another's secrets.
        if outline.units[first] != outline.units[index]:
            raise InputError(f"{path} was made with another --unit; {advice}")


def with_spans(records: Iterable[Record], path: Path) -> Iterator[Record]:
    """Stream records with the spans of their lines added."""
    for record, row in zip(records, LinesFile(path, is_json=True).rows(), strict=True):
        cell = dict(zip(row.names, row.cells, strict=False)).get("spans")
        if not isinstance(cell, list):
            raise InputError(f'{row.place}: expected {{"spans": [...]}}')
        yield add_spans(record, parse_spans(cell, len(record.text), row.place))


def _side_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.meta")


def _read_side_file(path: Path) -> tuple[str, Outline] | None:
    side = _side_path(path)
    if not side.exists():
        return None
    match parse_json("".join(read_lines(side)), str(side)):
        case {
            "format_version": version,
            "detector": str(detector),
            "lengths": list(lengths),
            "units": list(units),
        } if version == FORMAT_VERSION and _are_positions(units, len(lengths)):
            return detector, Outline(lengths, units)
    raise InputError(f"{side} is not a side file that this version can read; move or remove it")


def _are_positions(units: list[object], count: int) -> bool:
    return len(units) == count and all(
        isinstance(unit, int) and 0 <= unit < count for unit in units
    )
