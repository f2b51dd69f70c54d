"""The output filter."""

import re
from collections.abc import Collection
from dataclasses import replace

from selectivedp.detect import DetectorSpec, detect_records, get_detector
from selectivedp.records import Record
from selectivedp.redact import Masks, redact_unit
from selectivedp_dialog.data.conversation import SYSTEM, USER
from selectivedp_dialog.pipeline.parts import Candidate, Context, Part

# What a model that never saw private data says about the world.
GENERAL_KNOWLEDGE = frozenset(
    ("LOCATION", "ORG", "NORP", "NAME", "WORD", "NUMBER", "DATE", "YEAR", "TIME", "DURATION")
)


class SecretFilter(Part):
    """Drops a candidate with a secret that is not in the user's messages or the operator's texts.

    The dropped text is masked, since it is shown too. Spans with `harmless` labels pass.
    """

    def __init__(self, detector: DetectorSpec = "default", harmless: Collection[str] = ()) -> None:
        self.detector, self.harmless = get_detector(detector), harmless

    def check(self, context: Context, candidates: list[Candidate]) -> None:
        known = "\n".join(
            map(_key, [*context.said(USER), *context.said(SYSTEM), *context.plan.public])
        )
        records = detect_records([Record(each.text) for each in candidates], self.detector)
        for candidate, record in zip(candidates, records, strict=True):
            spans = tuple(
                span
                for span in record.spans
                if span.label not in self.harmless
                and _key(record.text[span.start : span.end]) not in known
            )
            if spans:
                [masked] = redact_unit([replace(record, spans=spans)], Masks(), context.rng)
                candidate.text = masked.text
                candidate.dropped = "may hold a secret that this user did not give"


def _key(text: str) -> str:
    """Whole words, whatever their case and punctuation."""
    return " {} ".format(" ".join(re.findall(r"[^\W_]+", text.casefold())))
