"""Which files a source names: one, several, a folder or a pattern."""

import glob
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from selectivedp.errors import InputError
from selectivedp.files import StrPath
from selectivedp.records.text_files import format_of

logger = logging.getLogger(__name__)

Paths = StrPath | Sequence[StrPath]

FORMATS = (".txt", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")

# Hidden files, Excel's locks, Spark's markers, and what describes a data set.
_NOT_DATA = re.compile(
    r"[._]|~\$|(?:README|LICEN[CS]E)\b|(?i:readme|licen[cs]e|dataset_infos?)(?:\.|$)"
)
_LONGEST_NAME = 1000


def names_files(source: Any) -> bool:
    """Whether a source is a path or a list of paths, and not data itself."""
    if isinstance(source, str | os.PathLike):
        return True
    if not (isinstance(source, list | tuple) and source):
        return False
    if all(isinstance(item, os.PathLike) for item in source):
        return True
    return all(map(_may_be_path, source)) and any(_matches(Path(item)) for item in source)


def _may_be_path(item: Any) -> bool:
    if isinstance(item, str) and len(item) < _LONGEST_NAME and item.isprintable():
        is_folder = os.sep in item and os.path.isdir(item)  # noqa: PTH112 (it never raises)
        return is_folder or format_of(Path(item)) in FORMATS
    return isinstance(item, os.PathLike)


def files_of(source: Any) -> list[Path]:
    """The files in the order given, those of a folder or a pattern by name, and each only once."""
    files: dict[Path, Path] = {}
    for name in paths_in(source):
        if not (matches := _matches(name)):
            raise InputError(f"{name} does not exist")
        for match in matches:
            for file in _data_in(match) if match.is_dir() else [match]:
                files.setdefault(file.resolve(), file)
    return list(files.values())


def name_of(source: Any) -> str:
    """What messages call a source."""
    if not names_files(source):
        return "the dataset"
    first, *others = paths_in(source)
    return f"{first} (with {len(others):,} more)" if others else str(first)


def paths_in(source: Any) -> list[Path]:
    """Its files, folders and patterns, as they were given."""
    names = source if isinstance(source, list | tuple) else [source]
    return [Path(name).expanduser() for name in names]


def _matches(name: Path) -> list[Path]:
    if os.path.exists(name):  # noqa: PTH110 (it never raises)
        return [name]
    found = glob.glob(str(name), recursive=True)  # noqa: PTH207 (Path takes no absolute pattern)
    return sorted(map(Path, found), key=_in_natural_order)


def _data_in(folder: Path) -> list[Path]:
    files = [
        path
        for path in sorted(folder.rglob("*"), key=_in_natural_order)
        if path.is_file() and not any(map(_is_no_data, path.relative_to(folder).parts))
    ]
    known = [path for path in files if format_of(path) in FORMATS]
    if not known:
        raise InputError(f"{folder} holds no file in a known format ({', '.join(FORMATS)})")
    if others := {path.suffix or "no suffix" for path in set(files) - set(known)}:
        logger.warning(f"Files in {folder} that are not read: {', '.join(sorted(others))}.")
    return known


def _is_no_data(name: str) -> bool:
    is_unfinished_output = name.endswith(".partial")
    return is_unfinished_output or bool(_NOT_DATA.match(name))


def _in_natural_order(path: Path) -> str:
    """So that part-2 comes before part-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.as_posix()) + path.name
