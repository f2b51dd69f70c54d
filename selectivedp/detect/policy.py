"""A union of detectors, with the steps that need a whole privacy unit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from selectivedp.detect.base import Detector
from selectivedp.records.record import Record, Unit
from selectivedp.spans import Span, merge_spans


@dataclass(frozen=True)
class Policy:
    name: str
    finders: tuple[Detector, ...] = ()

    def detect(self, texts: Sequence[str]) -> list[list[Span]]:
        return [list(unit[0].spans) for unit in self.mark([[Record(text)] for text in texts])]

    def mark(self, units: Sequence[Unit]) -> list[list[Record]]:
        records = [record for unit in units for record in unit]
        found = [finder.detect([record.text for record in records]) for finder in self.finders]
        marked = []
        for record, *lists in zip(records, *found, strict=True):
            spans = [span for spans in lists for span in spans]
            if record.turns:
                spans = [
                    Span(max(s.start, t.start), min(s.end, t.end), s.label)
                    for s in spans
                    for t in record.turns
                    if max(s.start, t.start) < min(s.end, t.end)
                ]
            marked.append(replace(record, spans=tuple(merge_spans([*record.spans, *spans]))))
        rest = iter(marked)
        return [[next(rest) for _ in unit] for unit in units]
