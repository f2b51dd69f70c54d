"""Original text, cut into public and private segments at its spans (Shi et al. 2022)."""

from collections.abc import Iterator
from typing import NamedTuple

from selectivedp.encoding import Encoder, Ranges, Targets
from selectivedp.records import Computed, Record, Unit
from selectivedp.redact.view import replace_spans
from selectivedp.spans import Span, merge_spans
from selectivedp.views.base import View
from selectivedp.views.batches import Encoded
from selectivedp.views.material import Material, Reach


class Segment(NamedTuple):
    """Public tokens, and the private ones that follow them."""

    public: list[int]
    private: list[int]


class Segmented(View):
    """Original text whose spans mark the private segments, with the screen's if `screened`.

    With `targets`, it is for the private loss, which covers just those stretches. Without, it is
    for a loss that reads a private segment only through a noised state that the ledger counts.
    """

    def __init__(self, screened: bool, targets: Targets | None = None) -> None:
        self._screened, self._targets = screened, targets
        if targets is not None:
            self.sees = "original"
        else:
            self.sees = "screened" if screened else "redacted"

    def prepare(self, material: Material, reach: Reach) -> Encoded:
        units = material.units
        if self._screened:
            redacted, screened = material.redacted(units), material.all_screened

            def restored(index: int) -> Unit:
                return list(map(_restored, material.units[index], redacted[index], screened[index]))

            units = Computed(len(units), restored)
        return material.original(units, self._targets)


def from_first_secret(record: Record) -> Ranges:
    """With a free state, every loss from the first secret on has read one without noise."""
    return [(span.start, len(record.text) + 1) for span in record.spans[:1]]


def secrets_and_next(record: Record) -> Ranges:
    """With a noised state, a secret's tokens and the one that its last token predicts."""
    text = record.text
    longer = merge_spans(
        [Span(a - text.endswith(" ", 0, a), b + 2, "") for a, b, _ in record.spans]
    )
    return [(start, end) for start, end, _ in longer]


def segments(record: Record, encoder: Encoder) -> Iterator[Segment]:
    """Public pieces are tokenised alone, so no secret can move their tokens.

    A piece of one token has nothing public to predict, and joins the secrets around it.
    """
    texts = [piece for piece, _ in record.pieces()]
    for index in range(1, len(texts), 2):  # a word's token begins with the space before it
        if texts[index - 1].endswith(" "):
            texts[index - 1 : index + 1] = texts[index - 1][:-1], " " + texts[index]
    pieces = encoder.tokenize(texts)
    pieces[0].insert(0, encoder.start_id)
    pieces[-1].append(encoder.end_id)
    segment = Segment(pieces[0], [])
    for secret, public in zip(pieces[1::2], pieces[2::2], strict=True):
        segment.private.extend(secret)
        if len(public) < 2:
            segment.private.extend(public)
        else:
            yield segment
            segment = Segment(public, [])
    yield segment


def _restored(original: Record, redacted: Record, screened: Record) -> Record:
    """The original text, with the screen's spans beside the detector's."""
    values = (original.text[start:end] for start, end, _ in original.spans)
    detected, spans = set(redacted.spans), iter(screened.spans)
    return replace_spans(
        screened, lambda seen, _: next(values) if next(spans) in detected else seen
    )
