"""Public and private segments, for Selective-DPSGD (Shi et al. 2022)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from selectivedp.encoding import Encoder, Example, Ranges
from selectivedp.engine import Engine, Privacy
from selectivedp.records import Record
from selectivedp.spans import Span, merge_spans
from selectivedp.training.phases import STATE_RELEASES
from selectivedp.training.views import View


class _Segment(NamedTuple):
    """Public tokens, and the private ones that follow them."""

    public: list[int]
    private: list[int]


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


def public_segments(
    view: View, indices: Sequence[int], engine: Engine, privacy: Privacy
) -> list[list[Example]]:
    """These units' public segments, as examples that start from the released states.

    A secret reaches them only through `Engine.release_states`, at most `STATE_RELEASES` times a
    unit. A segment after that many starts from zero, as a record's first does.
    """
    encoder = view.encoder
    assert isinstance(encoder, Encoder)
    units: list[list[Example]] = []
    chains: list[list[tuple[_Segment, Example, Example]]] = []
    for index in indices:
        units.append([])
        chains.append([])
        for record in view.units[index]:
            segments = list(_segments(record, encoder))
            chunks = [
                encoder.chunks(segment.public, segment.public) or [{}] for segment in segments
            ]
            units[-1] += [chunk for each in chunks for chunk in each if chunk]
            firsts = [each[0] for each in chunks]
            chains[-1] += zip(segments, firsts, firsts[1:], strict=False)
    for turn in range(min(STATE_RELEASES, max(map(len, chains), default=0))):
        links = [chain[turn] for chain in chains if turn < len(chain)]
        reads = [
            {"input_ids": segment.public + segment.private, "state": before.get("state")}
            for segment, before, _ in links
        ]
        for (_, _, after), state in zip(links, engine.release_states(reads, privacy), strict=True):
            after["state"] = state
    return units


def _segments(record: Record, encoder: Encoder) -> Iterator[_Segment]:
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
    segment = _Segment(pieces[0], [])
    for secret, public in zip(pieces[1::2], pieces[2::2], strict=True):
        segment.private.extend(secret)
        if len(public) < 2:
            segment.private.extend(public)
        else:
            yield segment
            segment = _Segment(public, [])
    yield segment
