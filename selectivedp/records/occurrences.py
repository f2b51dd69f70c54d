"""Finding a secret column's values in the text."""

import functools
import re
import unicodedata
from array import array
from collections.abc import Iterable, Sequence

from selectivedp.spans import Span

MIN_INSIDE_WORD = 4  # "Ann" is not in "Annual", but "Smith" is in "jsmith"


def find_values(text: str, values: Iterable[tuple[str, str]]) -> list[Span]:
    """Spans for each (value, label), whatever the case, accents and spacing of the occurrence.

    One inside a longer word or number covers all of it, or the rest would give the value away.
    """
    folded, origin = _fold(text)
    spans = []
    for value, label in values:
        words = _fold(value)[0].split()
        if not words or words[0] not in folded:
            continue
        is_short = len(" ".join(words)) < MIN_INSIDE_WORD
        covered = 0
        for match in re.finditer(r"\s+".join(map(re.escape, words)), folded):
            start, end = match.span()
            if end <= covered or (is_short and (_joins(folded, start) or _joins(folded, end))):
                continue
            while _joins(folded, start):
                start -= 1
            while _joins(folded, end):
                end += 1
            covered = end
            spans.append(Span(origin[start], max(origin[end], origin[end - 1] + 1), label))
    return spans


def _fold(text: str) -> tuple[str, Sequence[int]]:
    """The text without case or accents, and the offset in `text` of each of its positions."""
    if text.isascii():
        return text.lower(), range(len(text) + 1)
    pieces = list(map(_fold_character, text))
    origin = array("q", (offset for offset, piece in enumerate(pieces) for _ in piece))
    origin.append(len(text))
    return "".join(pieces), origin


@functools.cache
def _fold_character(character: str) -> str:
    parts = unicodedata.normalize("NFKD", character).casefold().replace("ı", "i")
    return "".join(part for part in parts if not "\u0300" <= part <= "\u036f")


def _joins(folded: str, offset: int) -> bool:
    """Whether a word or number runs across the offset. Scripts without case often lack spaces."""
    if not 0 < offset < len(folded):
        return False
    before, after = folded[offset - 1], folded[offset]
    return (before.islower() and after.islower()) or (before.isdigit() and after.isdigit())
