"""Detection over a file, streamed, in a form that survives being killed."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from itertools import tee
from pathlib import Path
from typing import TextIO

from selectivedp.detect.base import Detector
from selectivedp.detect.registry import DetectorSpec, get_detector
from selectivedp.detect.stream import detect_units
from selectivedp.errors import InputError
from selectivedp.files import StrPath, locked, require_new_file, require_unused
from selectivedp.progress import Update
from selectivedp.records import Record, spans_detector
from selectivedp.records.columns import Columns
from selectivedp.records.load import read_records
from selectivedp.records.spans_file import Outline, span_objects, write_side_file


def detect_file(
    path: StrPath,
    out: StrPath,
    detector: DetectorSpec = "default",
    *,
    text_column: str | None = None,
    unit_column: str | None = None,
    secret_columns: Iterable[str] = (),
    on_progress: Update | None = None,
) -> None:
    """Write a line of spans for each record. The same call continues an interrupted run."""
    job = FileJob.start(path, out, Columns.of(text_column, unit_column, secret_columns))
    spans_detector(out)  # refuses if some other file has the side file's name
    loaded = get_detector(detector)
    with job.detected(loaded, isinstance(detector, str), on_progress) as spans:
        write_side_file(job.out, loaded.name, job.outline)
        job.publish(spans)


@dataclass(frozen=True)
class FileJob:
    """Work on a file whose every record has been checked. It is kept in the folder OUT.partial."""

    path: Path
    out: Path
    columns: Columns
    outline: Outline
    stamp: list[int]

    @classmethod
    def start(cls, path: StrPath, out: StrPath, columns: Columns) -> "FileJob":
        path, out = Path(path).expanduser(), require_new_file(out)
        records = read_records(path, columns)
        stamp = _stamp(path) if path.exists() else []
        return cls(path, out, columns, Outline.of(records), stamp)

    def records(self) -> Iterator[Record]:
        """Read the file again."""
        lengths = iter(self.outline.lengths)
        for record in read_records(self.path, self.columns):
            if len(record.text) != next(lengths, None):
                raise self._changed()
            yield record
        self._require_unchanged()

    @contextmanager
    def workspace(self) -> Iterator[TextIO]:
        """Lock the folder, and yield its note of what was begun there; success removes it."""
        folder = self.draft.parent
        note = folder / "job.json"
        if not note.exists():
            require_unused(folder).mkdir(parents=True, exist_ok=True)
        with note.open("a+", encoding="utf-8") as file, locked(folder, self.out):
            try:
                yield file
            finally:
                self.draft.unlink(missing_ok=True)
            self._spans.unlink(missing_ok=True)
        note.unlink()
        (folder / "lock").unlink(missing_ok=True)
        folder.rmdir()

    @contextmanager
    def detected(
        self, detector: Detector, resumable: bool, on_progress: Update | None
    ) -> Iterator[Path]:
        """Yield a finished spans file. Earlier lines are kept only if nothing has changed.

        Two detector objects can share a name, so only a named detector is `resumable`.
        """
        inputs = [self.stamp, *map(_stamp, _files_behind(detector.name))]
        facts = {"version": version("selectivedp"), "inputs": inputs, "detector": detector.name}
        description = json.dumps(facts | asdict(self.columns))
        with self.workspace() as note:
            note.seek(0)
            if not resumable or note.read() != description:
                self._spans.unlink(missing_ok=True)
                note.truncate(0)
                note.write(description if resumable else "")
                note.flush()
            done, report = _keep_whole_lines(self._spans), on_progress or (lambda *_: None)
            report(done, len(self.outline.lengths))
            with self._spans.open("a", encoding="utf-8", newline="\n", buffering=1) as file:
                for count, line in enumerate(self._lines(detector, done), done + 1):
                    file.write(line)
                    report(count, len(self.outline.lengths))
            yield self._spans

    @property
    def draft(self) -> Path:
        """Where to write an output before it is published."""
        return self.out.with_name(f"{self.out.name}.partial") / "draft"

    def publish(self, finished: Path) -> None:
        self._require_unchanged()
        with finished.open("rb+") as file:
            os.fsync(file.fileno())
        finished.replace(require_new_file(self.out))

    @property
    def _spans(self) -> Path:
        return self.draft.with_name("spans.jsonl")

    def _lines(self, detector: Detector, done: int) -> Iterator[str]:
        """The lines from record `done` on. Units are detected whole, wherever their records lie."""
        ahead, behind = tee(self._units(done))
        units = (list(unit.values()) for unit in ahead)
        waiting: dict[int, str] = {}
        for marked, unit in zip(detect_units(units, detector), behind, strict=True):
            for index, record in zip(unit, marked, strict=True):
                if index >= done:
                    waiting[index] = json.dumps({"spans": span_objects(record)}) + "\n"
            while done in waiting:
                yield waiting.pop(done)
                done += 1

    def _units(self, done: int) -> Iterator[dict[int, Record]]:
        last = self.outline.last_records()
        unfinished: dict[int, dict[int, Record]] = {}
        for index, record in enumerate(self.records()):
            unit = self.outline.units[index]
            if last[unit] >= done:
                unfinished.setdefault(unit, {})[index] = record
                if index == last[unit]:
                    yield unfinished.pop(unit)

    def _require_unchanged(self) -> None:
        if _stamp(self.path) != self.stamp:
            raise self._changed()

    def _changed(self) -> InputError:
        return InputError(f"{self.path} changed while it was being read; run the command again")


def _stamp(path: Path) -> list[int]:
    """Changes whenever the file does. A hash would let anyone test a guess at a secret."""
    stat = path.stat()
    return [stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def _files_behind(detector: str) -> Iterator[Path]:
    """The lists, local models and modules that a name such as "fast+deny:names.txt" refers to."""
    for part in detector.split("+"):
        kind, _, argument = part.partition(":")
        if argument:
            module = getattr(sys.modules.get(kind), "__file__", None) or kind
            names = [f"{kind}.py", module, argument, *sorted(Path(argument).glob("*"))]
            yield from filter(Path.is_file, map(Path, names))


def _keep_whole_lines(path: Path) -> int:
    """Cut off what a kill or a power cut left half-written, and count the lines before it."""
    count = size = 0
    with path.open("ab+") as file:
        file.seek(0)
        for line in file:
            if not line.endswith(b"]}\n") or b"\0" in line:
                break
            count, size = count + 1, size + len(line)
        file.truncate(size)
    return count
