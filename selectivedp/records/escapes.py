"""JSON's escapes, and a text with them read."""

import json
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from selectivedp.spans import Span

UNICODE_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}"
)
_ESCAPE = re.compile(rf'{UNICODE_ESCAPE.pattern}|\\["\\/bfnrt]')


class Escape(NamedTuple):
    """`text[start:end]` stands for this character."""

    start: int
    end: int
    character: str


def escapes_of(matches: Iterable[re.Match[str]]) -> Iterator[Escape]:
    return (Escape(*match.span(), json.loads(f'"{match[0]}"')) for match in matches)


class Decoded(NamedTuple):
    """A text with some escapes read, and the offset in the original of each position."""

    text: str
    origin: Sequence[int]

    @classmethod
    def of(cls, text: str, escapes: Iterable[Escape]) -> "Decoded":
        pieces, origin, position = [], array("q"), 0
        for start, end, character in escapes:
            pieces += [text[position:start], character]
            origin.extend(range(position, start + 1))
            position = end
        if not pieces:
            return cls(text, range(len(text) + 1))
        origin.extend(range(position, len(text) + 1))
        return cls("".join(pieces) + text[position:], origin)

    @classmethod
    def of_string(cls, written: str, depth: int) -> "Decoded":
        """The inside of a JSON string, which was escaped `depth` times."""
        whole = cls.of(written, ())
        for _ in range(depth):
            text, origin = cls.of(whole.text, escapes_of(_ESCAPE.finditer(whole.text)))
            whole = cls(text, [whole.origin[at] for at in origin])
        return whole

    def in_original(self, span: Span) -> Span:
        return Span(self.origin[span.start], self.origin[span.end], span.label)

    def in_decoded(self, span: Span) -> Span:
        """A span on part of an escape covers its character."""
        start = bisect_right(self.origin, span.start) - 1
        return Span(start, bisect_left(self.origin, span.end), span.label)
