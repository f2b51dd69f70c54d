"""JSON within a text, such as a call's arguments, and keeping it valid as secrets are replaced."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from selectivedp.spans import Span, merge_spans

ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\.")

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
# "[12]" is a footnote, unless it is all that a tool answers.
_OPENING = re.compile(r'\{\s*"|\[(?:\s*[\[{]){0,3}\s*"|\[(?<=^tool: \[)', re.MULTILINE)
_TOKEN = re.compile(
    rf"\s*+(?:(?P<string>{_STRING})(?P<key>\s*+:)?"
    rf"|(?P<bare>{_NUMBER.pattern}|true|false|null|NaN)|(?P<open>[{{\[])|(?P<close>[}}\]])|,)"
)
_MOST_KEYS = 8  # of a path


class Scalar(NamedTuple):
    """A key or a value, which is `text[start:end]` without its quotes.

    Attributes:
        kind: A number, true, false and null are "bare".
        path: The keys that lead to it, as written; for a key, the last is its own.
        parent: Where the object or list that holds it begins.
    """

    start: int
    end: int
    kind: Literal["key", "string", "bare"]
    path: tuple[str, ...]
    parent: int


class Document(NamedTuple):
    """A valid JSON object or list, which is `text[start:end]`."""

    start: int
    end: int
    scalars: list[Scalar]


def documents_in(text: str) -> Iterator[Document]:
    """Each outermost JSON object or list in a text, in one pass over it."""
    position = 0
    while opening := _OPENING.search(text, position):
        document = _read(text, opening.start())
        if _is_json(text[document.start : document.end]):
            yield document
        position = document.end


def _read(text: str, start: int) -> Document:
    """From an opening bracket to the one that closes it, or to the first thing that is no JSON."""
    scalars: list[Scalar] = []
    parents: list[tuple[int, tuple[str, ...]]] = []
    position = start
    path: tuple[str, ...] = ()
    while token := _TOKEN.match(text, position):
        position = token.end()
        if token["open"]:
            parents.append((token.start("open"), path))
        elif token["close"]:
            _, path = parents.pop()
            if not parents:
                break
        elif token["bare"]:
            scalars.append(Scalar(*token.span("bare"), "bare", path, parents[-1][0]))
        elif token["string"]:
            first, last = token.start("string") + 1, token.end("string") - 1
            parent, above = parents[-1]
            if token["key"]:
                path = (*above, text[first:last])[-_MOST_KEYS:]
            scalars.append(Scalar(first, last, "key" if token["key"] else "string", path, parent))
    return Document(start, position, scalars)


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def completed(beginning: str, mark: str) -> str | None:
    """JSON that was cut off, closed again, with `mark` where it was cut; None if it cannot be.

    A number that is cut off becomes a string, and is then between two marks.
    """
    closers, position, settled = [], 0, 0
    while token := _TOKEN.match(beginning, position):
        position = token.end()
        settled = settled if token["bare"] else position
        if token["open"]:
            closers.append("}" if token["open"] == "{" else "]")
        elif token["close"] and closers:
            closers.pop()
    rest = beginning[settled:].lstrip()
    whole = beginning[: len(beginning) - len(rest)]
    if rest.startswith('"'):
        value = f'{rest}{mark}"'
    else:
        value = json.dumps(f"{mark}{rest}{mark}", ensure_ascii=False)
    closed = whole + value + "".join(reversed(closers))
    return closed if _is_json(closed) else None


def unescaped(text: str) -> str:
    """The text with each escape in its JSON as the character itself, padded to keep offsets."""
    if "\\" not in text:
        return text
    pieces, position = [], 0
    for start, end, _ in documents_in(text):
        pieces += [text[position:start], ESCAPE.sub(_padded, text[start:end])]
        position = end
    return "".join(pieces) + text[position:]


def _padded(escape: re.Match[str]) -> str:
    character = json.loads(f'"{escape[0]}"')
    if character.isalnum() or character in "'’":
        return character.ljust(len(escape[0]), "\u2060")  # a word joiner, so the word stays one
    return (character if character.isprintable() or character == "\n" else "").ljust(len(escape[0]))


def within_scalars(text: str, spans: Sequence[Span]) -> Sequence[Span]:
    """Cut JSON's punctuation out of sorted spans. One on a number or an escape covers all of it."""
    parts: list[Scalar | range] = []
    position = 0
    for document in documents_in(text):
        parts += [range(position, document.start), *document.scalars]
        position = document.end
    if not parts:
        return spans
    parts.append(range(position, len(text)))
    bounds = [(p.start, p.stop if isinstance(p, range) else p.end) for p in parts]
    kept = []
    for span in spans:
        index = bisect_right(bounds, span.start, key=lambda pair: pair[1])
        while index < len(parts) and bounds[index][0] < span.end:
            start, end = max(span.start, bounds[index][0]), min(span.end, bounds[index][1])
            if start < end:
                part = parts[index]
                if isinstance(part, Scalar):
                    start, end = _widened(text, part, start, end)
                kept.append(Span(start, end, span.label))
            index += 1
    return merge_spans(kept)


def _widened(text: str, scalar: Scalar, start: int, end: int) -> tuple[int, int]:
    if scalar.kind == "bare":
        return scalar.start, scalar.end
    for escape in ESCAPE.finditer(text, scalar.start, scalar.end):
        if escape.start() < end and start < escape.end():
            start, end = min(start, escape.start()), max(end, escape.end())
    return start, end


Place = Literal["text", "string", "bare"]


def places_of(text: str, spans: Sequence[Span]) -> list[Place]:
    """Whether each span stands in plain text, in a JSON string, or for a bare JSON value.

    Guarantee: it reads only the text outside the spans, so no secret's value affects it.
    """
    places: list[Place] = ["text"] * len(spans)
    if not (spans and ("{" in text or "[" in text)):
        return places
    masked, positions, length, last = [], [], 0, 0
    for start, end, _ in spans:
        masked += [text[last:start], "0"]
        positions.append(length + start - last)
        length, last = positions[-1] + 1, end
    for document in documents_in("".join(masked) + text[last:]):
        for start, end, kind, *_ in document.scalars:
            for index in range(*(bisect_right(positions, at - 1) for at in (start, end))):
                places[index] = "bare" if kind == "bare" else "string"
    return places


def as_read(written: str, place: Place) -> str:
    """The value that stands at such a place."""
    if place == "string" and "\\" in written and _is_json(f'"{written}"'):
        return json.loads(f'"{written}"', strict=False)
    return written


def as_written(value: str, place: Place) -> tuple[str, str]:
    """How a value is written at such a place, and the quote that it needs on each side, if any."""
    if place == "text" or (place == "bare" and _NUMBER.fullmatch(value)):
        return value, ""
    return json.dumps(value, ensure_ascii=False)[1:-1], '"' if place == "bare" else ""
