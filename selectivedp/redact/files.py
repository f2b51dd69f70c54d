"""Redacting a file into another of the same format."""

import random
from collections.abc import Iterable, Iterator
from pathlib import Path

from selectivedp.detect import DetectorSpec, get_detector
from selectivedp.detect.files import FileJob
from selectivedp.errors import InputError
from selectivedp.files import StrPath
from selectivedp.progress import Update
from selectivedp.records.columns import Columns
from selectivedp.records.formats import DataFile, JsonFile, open_file
from selectivedp.records.spans_file import check_spans_file, with_spans
from selectivedp.redact.rows import RedactedRow, Summary, redact_row
from selectivedp.redact.view import Masks, Replacer, unit_replacements
from selectivedp.redact.writers import write_like


def redact_file(
    path: StrPath,
    out: StrPath,
    detector: DetectorSpec = "default",
    *,
    replacer: Replacer | None = None,
    spans: StrPath | None = None,
    seed: int = 0,
    text_column: str | None = None,
    unit_column: str | None = None,
    secret_columns: Iterable[str] = (),
    on_progress: Update | None = None,
) -> Summary:
    """Copy a file with its secrets replaced, by masks unless another `replacer` is given.

    `spans`, an output of `detect_file`, takes the place of the detector. The same call
    continues an interrupted run.
    """
    columns = Columns.of(text_column, unit_column, secret_columns)
    source = open_file(path, columns)
    if Path(out).suffix.lower() != source.path.suffix.lower():
        raise InputError(f"the output keeps the input's format: end it with {source.path.suffix}")
    job, summary = FileJob.start(path, out, columns), Summary()

    if isinstance(source, JsonFile) and source.key is not None:
        summary.copied.update(source.document.keys() - {source.key})

    def write(spans: Path, report: Update | None) -> None:
        rows = _rows(source, job, spans, replacer or Masks(), seed, summary, report)
        try:
            write_like(source, rows, job.draft)
        except RecursionError:
            raise InputError(f"{path}: JSON is nested too deeply") from None
        job.publish(job.draft)

    if spans is None:
        with job.detected(get_detector(detector), isinstance(detector, str), on_progress) as found:
            write(found, None)
    else:
        check_spans_file(saved := Path(spans).expanduser(), job.outline)
        with job.workspace():
            write(saved, on_progress)
    return summary


def _rows(
    source: DataFile,
    job: FileJob,
    spans: Path,
    replacer: Replacer,
    seed: int,
    summary: Summary,
    report: Update | None,
) -> Iterator[RedactedRow]:
    records, last = with_spans(job.records(), spans), job.outline.last_records()
    replacements = {}
    for index, (row, record) in enumerate(zip(source.rows(), records, strict=True)):
        unit = job.outline.units[index]
        if unit == index:
            replacements[unit] = unit_replacements(replacer, random.Random(f"{seed} {unit}"))
        replacement = replacements.pop(unit) if index == last[unit] else replacements[unit]
        yield redact_row(row, job.columns.layout(row), record, replacement, unit + 1, summary)
        if report:
            report(index + 1, len(job.outline.units))
