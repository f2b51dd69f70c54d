"""Routing sentences as Confidentially Redacted Training does (Zhao et al. 2022)."""

import re
from bisect import bisect_right
from dataclasses import replace

from selectivedp.records import Computed, Record, Unit, split_turns
from selectivedp.records.content import with_turns
from selectivedp.redact.view import replace_spans
from selectivedp.spans import Span, merge_spans
from selectivedp.views.base import View
from selectivedp.views.batches import Batches
from selectivedp.views.material import Material, Reach

_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|$)\s*", re.MULTILINE)


class Routed(View):
    """The redacted sentences that the screen flags, if `flagged`; otherwise all the others."""

    def __init__(self, flagged: bool) -> None:
        self._flagged = flagged
        self.sees = "redacted" if flagged else "screened"

    def prepare(self, material: Material, reach: Reach) -> Batches:
        redacted, screened = material.redacted(material.units), material.all_screened
        routed = Computed(
            len(redacted), lambda index: route(redacted[index], screened[index], self._flagged)
        )
        return material.replaced(reach.of(routed), reach)


def route(redacted: Unit, screened: Unit, private: bool) -> Unit:
    """The unit's sentences that the screen flags, if `private`; otherwise the rest.

    A sentence that the unit has already had is left out. Counting repeats across units, as the
    paper does, would make one unit's view depend on the others.
    """
    seen: set[str] = set()

    def routed(record: Record, marked: Record) -> Record:
        if record.turns:  # a speaker stays, with a span if the screen took it for a secret
            pairs = zip(split_turns(record), split_turns(marked), strict=True)
            turns = ((role, routed(own, flagged)) for (_, own), (role, flagged) in pairs)
            return with_turns(record, turns)
        dropped = []
        for start, end in _sentences(record):
            sentence = record.text[start:end].strip()
            if sentence in seen or _overlaps(marked, start, end) != private:
                dropped.append(Span(start, end, ""))
            seen.add(sentence)
        return _without(record, dropped)

    records = (routed(*pair) for pair in zip(redacted, screened, strict=True))
    return [record for record in records if record.text.strip()]


def _sentences(record: Record) -> list[tuple[int, int]]:
    """No sentence ends inside a span."""
    found = [Span(*match.span(), "") for match in _SENTENCE.finditer(record.text)]
    return [(start, end) for start, end, _ in merge_spans([*found, *record.spans])]


def _overlaps(record: Record, start: int, end: int) -> bool:
    index = bisect_right(record.spans, start, key=lambda span: span.end)
    return index < len(record.spans) and record.spans[index].start < end


def _without(record: Record, dropped: list[Span]) -> Record:
    spans = tuple(merge_spans([*dropped, *record.spans]))
    cut = replace_spans(replace(record, spans=spans), lambda value, label: value if label else "")
    return replace(cut, spans=tuple(span for span in cut.spans if span.label))
