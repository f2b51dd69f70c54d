"""Where the redacted copy of one or several files goes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from selectivedp.errors import InputError
from selectivedp.files import StrPath, require_new_file, require_unused
from selectivedp.records.delimited import DelimitedFile
from selectivedp.records.formats import DataFile, LinesFile
from selectivedp.records.json_file import JsonFile
from selectivedp.records.paths import FORMATS, Paths, paths_in
from selectivedp.records.text_files import COMPRESSIONS, format_of
from selectivedp.redact.rows import RedactedRow
from selectivedp.redact.writers import write_like


@dataclass(frozen=True)
class Output:
    """One file for all the `sources`, or a folder with a copy of each under its own name."""

    path: Path
    sources: Sequence[DataFile]
    is_folder: bool

    @classmethod
    def of(cls, given: Paths, sources: Sequence[DataFile], out: StrPath) -> "Output":
        """Refuse an output that is in use, or that cannot hold what was given."""
        first = sources[0].path
        is_one_file = paths_in(given) == [first]
        if not is_one_file and format_of(Path(out)) not in FORMATS:
            return cls(require_unused(out), sources, is_folder=True)
        if len(set(map(_dialect, sources))) > 1:
            raise InputError("these files cannot be joined in one; give a folder as the output")
        if format_of(Path(out)) != format_of(first):
            raise InputError(f"the output keeps the input's format: end it with {format_of(first)}")
        return cls(require_new_file(out), sources, is_folder=False)

    def write(self, rows: Iterator[RedactedRow], draft: Path) -> None:
        """Write the rows of all sources, in order, to what will become the output."""
        if not self.is_folder:
            with _created(draft, self.path.suffix) as file:
                write_like(self.sources, rows, file)
            return
        paths = [Path(os.path.abspath(each.path)) for each in self.sources]  # noqa: PTH100 (links)
        root = os.path.commonpath([path.parent for path in paths])
        for source, path in zip(self.sources, paths, strict=True):
            own_rows = islice(rows, sum(1 for _ in source.rows()))
            with _created(draft / path.relative_to(root), path.suffix) as file:
                write_like([source], own_rows, file)


def _dialect(source: DataFile) -> object:
    """Equal for files whose rows can stand in one file."""
    if isinstance(source, DelimitedFile):
        return format_of(source.path), source.header, source.quoted
    is_list = isinstance(source, JsonFile) and source.shape == "list"
    if is_list or isinstance(source, LinesFile):
        return format_of(source.path), is_list
    return source.path


@contextmanager
def _created(path: Path, suffix: str) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with COMPRESSIONS.get(suffix.lower(), open)(path, "wb") as file:
        yield file
