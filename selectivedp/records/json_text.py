"""JSON within a text, such as a call's arguments, and keeping it valid as secrets are replaced."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from selectivedp.records.escapes import UNICODE_ESCAPE, Decoded, Escape, escapes_of
from selectivedp.records.roles import ROLES, TOOL
from selectivedp.spans import Span, merge_spans

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
# "[12]" is a footnote, unless it is all that a tool answers.
_ANSWERS = "|".join(rf"(?<=^{name}: \[)" for name, role in ROLES.items() if role == TOOL)
_OPENING = re.compile(rf'\{{\s*"|\[(?:\s*[\[{{]){{0,3}}\s*"|\[(?:{_ANSWERS})', re.MULTILINE)
_TOKEN = re.compile(
    rf"\s*+(?:(?P<string>{_STRING})(?P<key>\s*+:)?"
    rf"|(?P<bare>{_NUMBER.pattern}|true|false|null|NaN|-?Infinity)"
    rf"|(?P<open>[{{\[])|(?P<close>[}}\]])|,)"
)
_MOST_KEYS = 8  # of a path


class Scalar(NamedTuple):
    """A key or a value, which is `text[start:end]` without its quotes.

    Attributes:
        kind: A number, true, false and null are "bare".
        path: The keys that lead to it, as written; for a key, the last is its own.
        parent: Where the object or list that holds it begins.
        depth: 1, or more in JSON that is itself a string of JSON.
    """

    start: int
    end: int
    kind: Literal["key", "string", "bare"]
    path: tuple[str, ...]
    parent: int
    depth: int = 1


class Document(NamedTuple):
    """A valid JSON object or list, which is `text[start:end]`.

    A string that is JSON itself counts as what it spells. `containers` has the start and the end of
    each object and list.
    """

    start: int
    end: int
    scalars: list[Scalar]
    containers: list[tuple[int, int]]


def documents_in(text: str) -> Iterator[Document]:
    """Each outermost JSON object or list in a text, in one pass over it."""
    position = 0
    while opening := _OPENING.search(text, position):
        document = _read(text, opening.start())
        if _is_json(text[document.start : document.end]):
            yield _with_strings_opened(text, document)
        position = document.end


def _with_strings_opened(text: str, document: Document) -> Document:
    scalars, containers = [], list(document.containers)
    for outer in document.scalars:
        if outer.kind == "string" and text[outer.start] in "{[":
            value, origin = Decoded.of_string(text[outer.start : outer.end], 1)
            inner = next(documents_in(value), None)
            if inner and (inner.start, inner.end) == (0, len(value.rstrip())):
                at = [outer.start + offset for offset in origin]
                for start, end, kind, path, parent, depth in inner.scalars:
                    path = (*outer.path, *path)[-_MOST_KEYS:]
                    scalars.append(Scalar(at[start], at[end], kind, path, at[parent], depth + 1))
                containers += [(at[start], at[end]) for start, end in inner.containers]
                containers.append((outer.start, outer.end))  # with any space at its end
                continue
        scalars.append(outer)
    return document._replace(scalars=scalars, containers=containers)


def _read(text: str, start: int) -> Document:
    """From an opening bracket to the one that closes it, or to the first thing that is no JSON."""
    scalars: list[Scalar] = []
    parents: list[tuple[int, tuple[str, ...]]] = []
    containers: list[tuple[int, int]] = []
    position = start
    path: tuple[str, ...] = ()
    while token := _TOKEN.match(text, position):
        position = token.end()
        if token["open"]:
            parents.append((token.start("open"), path))
        elif token["close"]:
            opened, path = parents.pop()
            containers.append((opened, position))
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
    return Document(start, position, scalars, containers)


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def loads_redacted(text: str) -> Any:
    """Parse JSON in which keys may share a mask. They are numbered, so that no value is lost."""

    def numbered(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in pairs:
            while key in fields:
                key = f"{key} {len(fields) + 1}"
            fields[key] = value
        return fields

    return json.loads(text, strict=False, object_pairs_hook=numbered)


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


def escapes_in(text: str) -> Iterator[Escape]:
    """Those in the strings of a text's JSON."""
    for document in documents_in(text) if "\\" in text else ():
        for scalar in document.scalars:
            yield from _escapes(text, scalar)


def _escapes(text: str, scalar: Scalar) -> Iterator[Escape]:
    if "\\" in (written := text[scalar.start : scalar.end]):
        value, origin = Decoded.of_string(written, scalar.depth)
        for character, start, end in zip(value, origin, origin[1:], strict=False):
            if end - start > 1:
                yield Escape(scalar.start + start, scalar.start + end, character)


def decoded(text: str) -> Decoded:
    """The text with its JSON's escapes read, and any of Unicode's, as in JSON that was cut off."""
    first = Decoded.of(text, escapes_in(text))
    if "\\u" not in first.text:
        return first
    second = Decoded.of(first.text, escapes_of(UNICODE_ESCAPE.finditer(first.text)))
    return Decoded(second.text, [first.origin[at] for at in second.origin])


def unescaped(text: str) -> str:
    """The text with each escape in its JSON as the character itself, padded to keep offsets."""
    pieces, position = [], 0
    for start, end, character in escapes_in(text):
        pieces += [text[position:start], _padded(character, end - start)]
        position = end
    return "".join(pieces) + text[position:]


def _padded(character: str, length: int) -> str:
    if character.isalnum() or character in "'’":
        return character.ljust(length, "\u2060")  # a word joiner, so the word stays one
    if character == "/":  # so a URL stays one
        return character * length
    return (character if character.isprintable() or character == "\n" else "").ljust(length)


def within_scalars(text: str, spans: Sequence[Span], forms: Container[int] = ()) -> Sequence[Span]:
    """Cut JSON's punctuation out of sorted spans. One on a number or an escape covers all of it.

    An object or a list that is wholly within a span stays so, or its shape would show. That does
    not hold in the documents that begin at `forms`.
    """

    def label_over(start: int, end: int) -> str | None:
        index = bisect_right(spans, start, key=lambda span: span.start) - 1
        return spans[index].label if index >= 0 and end <= spans[index].end else None

    parts: list[Scalar | range] = []
    kept, position = [], 0
    for document in documents_in(text):
        if document.start not in forms:
            if label_over(document.start, document.end):
                continue
            kept += [Span(*at, label) for at in document.containers if (label := label_over(*at))]
        parts += [range(position, document.start), *document.scalars]
        position = document.end
    if not parts:
        return spans
    parts.append(range(position, len(text)))
    for part in parts:
        start, end = part.start, part.stop if isinstance(part, range) else part.end
        first = bisect_right(spans, start, key=lambda span: span.end)
        touching = spans[first : bisect_left(spans, end, key=lambda span: span.start)]
        if touching and start < end:
            own = [Span(max(s.start, start), min(s.end, end), s.label) for s in touching]
            kept += own if isinstance(part, range) else _widened(text, part, own)
    return merge_spans(kept)


def _widened(text: str, scalar: Scalar, spans: list[Span]) -> list[Span]:
    if scalar.kind == "bare":
        return [Span(scalar.start, scalar.end, spans[0].label)]
    value = Decoded.of_string(text[scalar.start : scalar.end], scalar.depth)
    moved = value._replace(origin=[scalar.start + offset for offset in value.origin])
    return [moved.in_original(moved.in_decoded(span)) for span in spans]


class Place(NamedTuple):
    """Where a span stands: at a `Scalar.depth`, or at 0 in plain text."""

    depth: int = 0
    is_bare: bool = False


def places_of(text: str, spans: Sequence[Span]) -> list[Place]:
    """Whether each span stands in plain text, in a JSON string, or for a bare JSON value.

    Guarantee: it reads only the text outside the spans, so no secret's value affects it.
    """
    places = [Place()] * len(spans)
    if not (spans and ("{" in text or "[" in text)):
        return places
    masked, positions, length, last = [], [], 0, 0
    for start, end, _ in spans:
        masked += [text[last:start], "0"]
        positions.append(length + start - last)
        length, last = positions[-1] + 1, end
    for document in documents_in("".join(masked) + text[last:]):
        for start, end, kind, _, _, depth in document.scalars:
            for index in range(*(bisect_left(positions, at) for at in (start, end))):
                places[index] = Place(depth, kind == "bare")
    return places


def as_read(written: str, place: Place) -> str:
    """The value that stands at such a place."""
    if place.is_bare or "\\" not in written:
        return written
    return Decoded.of_string(written, place.depth).text


def as_written(value: str, place: Place) -> tuple[str, str]:
    """How a value is written at such a place, and the quote that it needs on each side, if any."""
    if place.is_bare and _NUMBER.fullmatch(value):
        return value, ""
    return _escaped(value, place.depth), _escaped('"', place.depth - 1) if place.is_bare else ""


def _escaped(text: str, times: int) -> str:
    for _ in range(times):
        text = json.dumps(text, ensure_ascii=False)[1:-1]
    return text
