"""Finding a secret column's values in the text."""

import functools
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence

from selectivedp.records.json_text import decoded
from selectivedp.spans import Span

MIN_INSIDE_WORD = 4  # "Ann" is not in "Annual", but "Smith" is in "jsmith"

_GAP = r"[\s-]"
_WORD = re.compile(r"[^\s-]+")
_QUOTES = '"`´ʹʺʻʼʽˈ‘’‚‛“”„‟′″‹›«»＂｀'
_SAME = dict.fromkeys(_QUOTES, "'") | {"−": "-", "⁃": "-", "ı": "i"}
_SAME_IN_ASCII = str.maketrans('"`', "''")


class Values:
    """Labelled values, found in a text however either is typeset.

    Case, accents, Unicode form, invisible characters, the kind of quote, and the white space or
    dashes between words do not matter.
    """

    __slots__ = ("_labels",)

    def __init__(self, values: Iterable[tuple[str, str]] = ()) -> None:
        self._labels: dict[tuple[str, ...], str] = {}
        self.add(values)

    def add(self, values: Iterable[tuple[str, str]]) -> None:
        """Add (value, label) pairs. A value keeps its first label."""
        for value, label in values:
            if words := tuple(_WORD.findall(_fold(decoded(value).text)[0])):
                self._labels.setdefault(words, label)

    def find(self, text: str) -> list[Span]:
        """A span for each occurrence.

        One inside a longer word or number covers all of it, or the rest would give the value away.
        """
        if not self._labels:
            return []
        plain = decoded(text)
        folded, origin = _fold(plain.text)
        return [
            plain.in_original(Span(origin[start], max(origin[end], origin[end - 1] + 1), label))
            for words, label in self._labels.items()
            if words[0] in folded and words[-1] in folded
            for start, end in _occurrences(words, folded)
        ]


def _occurrences(words: Sequence[str], folded: str) -> Iterator[tuple[int, int]]:
    is_short = len(" ".join(words)) < MIN_INSIDE_WORD
    covered = 0
    for match in re.finditer(f"{_GAP}*".join(map(re.escape, words)), folded):
        start, end = match.span()
        is_run_together = len(_WORD.findall(match[0])) < len(words)  # "Li An" is not in "Italian"
        is_inside_word = _joins(folded, start) or _joins(folded, end)
        if end <= covered or (is_inside_word and (is_short or is_run_together)):
            continue
        while _joins(folded, start):
            start -= 1
        while _joins(folded, end):
            end += 1
        covered = end
        yield start, end


def _fold(text: str) -> tuple[str, Sequence[int]]:
    """The text in its plainest spelling, and the offset in `text` of each of its positions."""
    if text.isascii():
        return text.lower().translate(_SAME_IN_ASCII), range(len(text) + 1)
    pieces = list(map(_fold_character, text))
    origin = array("q", (offset for offset, piece in enumerate(pieces) for _ in piece))
    origin.append(len(text))
    return "".join(pieces), origin


@functools.cache
def _fold_character(character: str) -> str:
    parts = unicodedata.normalize("NFKD", _SAME.get(character, character)).casefold()
    return "".join(map(_plainest, parts))


def _plainest(character: str) -> str:
    category = unicodedata.category(character)
    is_accent = "\u0300" <= character <= "\u036f"
    is_invisible = category == "Cf" or "\ufe00" <= character <= "\ufe0f"
    if is_accent or is_invisible:
        return ""
    return "-" if category == "Pd" else _SAME.get(character, character)


def _joins(folded: str, offset: int) -> bool:
    """Whether a word or number runs across the offset. Scripts without case often lack spaces."""
    if not 0 < offset < len(folded):
        return False
    before, after = folded[offset - 1], folded[offset]
    return (before.islower() and after.islower()) or (before.isdigit() and after.isdigit())
