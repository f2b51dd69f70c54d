"""The strict policy's last stage: mask whatever a public language model finds surprising."""

import functools
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import regex
import torch

from selectivedp.detect.base import detect_in_windows
from selectivedp.detect.chat import lines
from selectivedp.detect.lexicon import FUNCTION_WORDS, WORD, fold, zipf
from selectivedp.detect.patterns import find_shapes, own_shapes
from selectivedp.detect.structure import Content
from selectivedp.detect.surprisal import CONTEXT, Scan, check_model, run_scans
from selectivedp.detect.words import find_words, join_names
from selectivedp.files import StrPath
from selectivedp.models import for_inference, load_model
from selectivedp.records import Record, add_spans
from selectivedp.spans import Span, merge_spans

LABEL = "SECRET"
LIMITS = (20.0, 23.0, 31.0, 40.0, 48.0)  # bits at which one, two, ... words in a row are masked
BEFORE_MASK, AFTER_MASK = 7.0, 8.0  # bits at which a word next to a mask joins it
EDGE = 4.0  # a word with fewer bits does not begin or end a run

_CHAT_PROMPT = (
    "Customer support chat\nUser: Hi, my order hasn't come\nAgent: Sorry about that! "
    "Can I have your account ID, please?\nUser: ok, thanks\nAgent:"
)
_STAND_IN = "..."  # what the model reads in place of a mask
_HOLE = "\ufffc"  # a span, in a masked text
_ESCAPED = regex.compile(r" @([-,.])@ ")  # as Moses and WikiText write a mark inside a word
# Words, masks, and signs other than ordinary punctuation.
_ITEM = regex.compile(
    rf"{_ESCAPED.pattern}(*SKIP)(*FAIL)|{WORD.pattern}|{_HOLE}|[^\p{{L}}\p{{N}}\s{_HOLE}]{{4,}}(?<![.!?]{{4}})"
    rf"|[^\p{{L}}\p{{N}}\s{_HOLE}.,;:!?'\"()/\p{{Pd}}\p{{Pi}}\p{{Pf}}]+"
)
_SENTENCE_END = regex.compile(r"[.!?]\s")
_BETWEEN = regex.compile(r"[^\p{L}\p{N}\n]*")
_PIECE_WORDS = 96  # a longer sentence is cut
_WORD_TOKENS = 12  # a word of more tokens is masked unread


class _Piece(NamedTuple):
    """A sentence of a masked text, as the gap before each word and that word."""

    is_chat: bool
    words: tuple[tuple[str, str], ...]


class Screen:
    """Adds spans over numbers, names, rare and surprising words, and joins neighbouring spans.

    It needs no other detector. Each sentence is read alone and left to right, with one stand-in
    for each masked stretch, so no word is scored on the masked text before it. `model` must be
    public.

    Args:
        model: A hub name, a folder or a causal model, which is left as it is.
        tokenizer: By default the model's own. It need not give offsets.
        device: Where the model runs; by default on the GPU, if there is one.

    Raises:
        UnsupportedModelError: If the model cannot be rolled back, as a recurrent one cannot.
    """

    def __init__(
        self, model: StrPath | Any, tokenizer: Any = None, device: torch.device | None = None
    ) -> None:
        loaded, tokenizer = load_model(model, tokenizer)
        self.model = for_inference(loaded, device)
        self._tokenizer = tokenizer
        check_model(self.model, self._encode(_CHAT_PROMPT)[:20])

    def __call__(self, records: Sequence[Record]) -> list[Record]:
        """The records with more spans; all their spans are then labelled SECRET."""
        encode = functools.cache(self._encode)  # for this call only, as it holds the user's words
        records = [_joined(record, known_kinds(record)) for record in records]
        placed = [list(_pieces(record)) for record in records]
        masks = {
            piece: [word == _HOLE for _, word in piece.words]
            for pieces in placed
            for piece, _ in pieces
        }
        longest_first = sorted(masks, key=lambda piece: -len(piece.words))
        run_scans(self.model, (_scan(piece, masks[piece], encode) for piece in longest_first))
        return [
            _joined(
                record,
                [
                    span
                    for piece, spans in pieces
                    for span, masked in zip(spans, masks[piece], strict=True)
                    if masked
                ],
            )
            for record, pieces in zip(records, placed, strict=True)
        ]

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)


def _masked_text(record: Record) -> tuple[str, Callable[[int, int], Span]]:
    """The content with a hole for each span, and a function from a range of it to the record's."""
    ends = [0, *(span.end for span in record.spans)]
    starts = [*(span.start for span in record.spans), len(record.text)]
    parts = [record.text[end:start] for end, start in zip(ends, starts, strict=True)]
    begins = list(accumulate((len(part) + 1 for part in parts[:-1]), initial=0))

    def original(position: int) -> int:
        part = bisect_right(begins, position) - 1
        return ends[part] + position - begins[part]

    content = Content("0".join(parts)).text  # which is a value wherever JSON has one
    parts = [content[begin : begin + len(part)] for begin, part in zip(begins, parts, strict=True)]
    return _HOLE.join(parts), lambda start, end: Span(original(start), original(end), LABEL)


def known_kinds(record: Record) -> Sequence[Span]:
    """Numbers, letters, names and rare words, whose parts a model can find unsurprising."""
    text, original = _masked_text(record)
    (found,) = detect_in_windows([text], lambda windows: map(_known_kinds, windows))
    spans = [original(start, end) for start, end, _ in found]
    return _joined(replace(record, spans=()), spans).spans


def words_by_line(record: Record) -> Iterator[list[Span | None]]:
    """The places of the words and signs that the screen reads, with None for each span."""
    text, original = _masked_text(record)
    for line in lines(text):
        items = _ITEM.finditer(text, line.open, line.end)
        yield [None if item[0] == _HOLE else original(*item.span()) for item in items]


def _known_kinds(text: str) -> Iterator[Span]:
    for line in lines(text):
        message = text[line.open : line.end]
        spans = merge_spans([*find_shapes(message, own_shapes()), *find_words(message)])
        for start, end, label in join_names(message, spans):
            yield Span(line.open + start, line.open + end, label)


def _pieces(record: Record) -> Iterator[tuple[_Piece, list[Span]]]:
    """The sentences of the record's masked text, each with its words' places in the record."""
    text, original = _masked_text(record)
    for line in lines(text):
        words: list[tuple[str, str]] = []
        spans: list[Span] = []
        is_chat, position = line.has_role or bool(record.turns), line.open
        for item in _ITEM.finditer(text, line.open, line.end):
            gap = _ESCAPED.sub(r"\1", text[position : item.start()])
            word, is_long = item[0], len(words) >= _PIECE_WORDS // 2
            if _SENTENCE_END.search(gap) and words and (word[0].isupper() or is_long):
                yield _Piece(is_chat, tuple(words)), spans
                words, spans = [], []
            elif len(words) == _PIECE_WORDS:  # masked on both sides, since it may split a secret
                yield _Piece(is_chat, (*words[:-1], (words[-1][0], _HOLE))), spans
                words, spans, word = [], [], _HOLE
            words.append((gap if words else " ", word))
            spans.append(original(*item.span()))
            position = item.end()
        if words:
            yield _Piece(is_chat, tuple(words)), spans


def _scan(piece: _Piece, masked: list[bool], encode: Callable[[str], list[int]]) -> Scan:
    """Fill in `masked`, going back over the sentence's tokens whenever a word is masked."""
    prompt = encode(_CHAT_PROMPT if piece.is_chat else "\n")[-CONTEXT // 2 :]
    spaces = [" " if gap[-1:].isspace() else "" for gap, _ in piece.words]
    gaps = [encode(gap.rstrip())[:3] for gap, _ in piece.words]
    words = [encode(space + word) for space, (_, word) in zip(spaces, piece.words, strict=True)]
    folded = [fold(word) for _, word in piece.words]
    bits = [0.0] * len(words)

    def view(first: int, last: int) -> Iterator[int]:
        for index in range(first, min(last, len(words))):
            if not masked[index]:
                yield from gaps[index] + words[index]
            elif index == 0 or not masked[index - 1]:
                yield from gaps[index] + encode(spaces[index] + _STAND_IN)

    for index, word in enumerate(words):
        if not masked[index] and 0 < len(word) <= _WORD_TOKENS:
            read = list(view(0, index + 1))
            while len(prompt) + len(read) > CONTEXT:
                del read[: CONTEXT // 3]
            needed = len(prompt) + len(read)
            scores = yield [*prompt, *read, *view(index + 1, index + 9)][:CONTEXT], needed
            bits[index] = sum(scores[needed - len(word) : needed]) - _allowance(folded[index])
        else:
            masked[index] = True
        _mask_surprising(masked, bits, folded, index)


def _allowance(word: str) -> float:
    """Up to 4.5 bits off for a less common word, or a trade's own terms would all be masked."""
    return 3 * min(max(4.5 - zipf(word), 0), 1.5)


def _mask_surprising(masked: list[bool], bits: list[float], words: list[str], last: int) -> None:
    """Mask the shortest run ending at `last` that reaches its limit, and unlikely neighbours."""
    first = last
    # After a stand-in even function words surprise, and a mask would run on through them.
    if last and masked[last - 1] and not FUNCTION_WORDS.issuperset(words[last - 1 : last + 1]):
        masked[last] |= bits[last] >= AFTER_MASK
    for start, limit in zip(range(last, -1, -1), LIMITS, strict=False):
        if masked[start]:
            break
        if sum(bits[start : last + 1]) >= limit and min(bits[start], bits[last]) >= EDGE:
            first = start
            masked[start : last + 1] = [True] * (last + 1 - start)
            break
    while masked[first] and first and not masked[first - 1] and bits[first - 1] >= BEFORE_MASK:
        first -= 1
        masked[first] = True


def _joined(record: Record, found: Sequence[Span]) -> Record:
    """The record with these spans too, and with no two that only punctuation separates."""
    joined: list[Span] = []
    for start, end, _ in sorted([*record.spans, *found]):
        if joined and (
            start <= joined[-1].end or _BETWEEN.fullmatch(record.text, joined[-1].end, start)
        ):
            start, end = joined[-1].start, max(end, joined.pop().end)
        joined.append(Span(start, end, LABEL))
    return add_spans(replace(record, spans=()), joined)
