"""Secrets that are known by their key: in JSON, YAML, XML, Markdown, environment files and URLs."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from selectivedp.detect.chat import Line
from selectivedp.detect.headers import Path, cued_label
from selectivedp.detect.patterns import matches
from selectivedp.detect.structure import Content, content_of, is_field_name
from selectivedp.records.json_text import documents_in
from selectivedp.spans import Span

# A backslash may escape a quote, or be the value's last character.
_QUOTED = "(?:{})".format(
    "|".join(rf"{q}(?P<value>(?:[^{q}\\\n]++|\\.)++|[^{q}\n]++){q}" for q in "\"'`")
)
_NAME = r"[A-Za-z][\w.-]{0,60}+"
_COMPOUND = r"(?=[A-Za-z]++[_.-][A-Za-z]|[a-z]++[A-Z])"
# To the end of the line or a comment. In YAML it may begin on the next line.
_REST = (
    rf"(?:(?: *[|>][-+]?)? *\r?\n +(?![\w-]+:)| +)(?:{_QUOTED}|(?P<value>[^\s\"'`][^\n]*?)"
    r"(?= #|,? [\w-]+: |\r?$))"
)
# Each pattern, after a sign without which it cannot match. A quoted value may hold more pairs.
_PAIRS = [
    (sign, regex.compile(pattern, regex.MULTILINE))
    for sign, pattern in (
        ("'", rf"'(?P<key>[\w .-]{{1,60}})' *(?::|=>)\s*(?:(?={_QUOTED})|(?P<value>\d+))"),
        ('"', rf'"(?P<key>[\w .-]{{1,60}})" *(?::|=>)\s*(?:(?={_QUOTED})|(?P<value>\d+))'),
        (
            "</",
            rf"<(?:\w+:)?(?P<key>{_NAME})(?:\s[^<>]{{0,200}})?>\s*+(?:<!\[CDATA\[)?"
            r"(?P<value>(?:[^<>\]]++|\](?!\]>))++)(?:\]\]>)?\s*</",
        ),
        ("=", rf"(?<![\w.])(?P<key>{_NAME}) *=(?!=) *(?:(?={_QUOTED})|(?P<value>[^\s&;\"'<>]+))"),
        ("=", r"^(?:export )?(?P<key>[A-Z][A-Z\d_]{0,60}+)=(?P<value>[^\s\"'][^\n#=]*+)$"),
        (":", rf"(?<![\w.-]){_COMPOUND}(?P<key>{_NAME}) *:{_REST}"),
        (":", rf"^(?: +| *[-*] +)(?P<key>{_NAME}) *:{_REST}"),
        (":", rf"\b(?P<key>{_NAME})(?: +:|:(?= *[|>][-+]?\r?$)){_REST}"),
        (":", rf"(?P<mark>\*\*|__|`)(?P<key>[\w .-]{{1,60}}?)(?::(?P=mark)|(?P=mark) *:){_REST}"),
        ("|", r"^ *\|(?P<key>[^|\n]{1,60})\|(?P<value>[^|\n]++)\| *+\r?$(?!\n[ |:]*--)"),
    )
]
_TABLE = regex.compile(
    r"(?m)^[^|\n]*+(?P<header>\|[^\n]*+)\n[ |:-]*--[ |:\r-]*(?:\n *(?P<row>\|[^\n]*+))++"
)
_CELL = regex.compile(r"(?<=\|)[^|\n]*+")
_VARIABLE = regex.compile(r"[A-Z][A-Z\d_]*_(?:(?P<KEY>TOKEN|KEY)|(?P<PASSWORD>PASS))")
_CREDENTIALS = ("KEY", "PASSWORD", "USERNAME")
_NO_VALUE = regex.compile(r"(?i)true|false|null|none|\W*")
_FEWEST_SIGNS = 4  # of a password that has nothing else


class Keyed(NamedTuple):
    """The secret values, and the text without those of their keys that would pass for codes."""

    spans: list[Span]
    text: str


def find_keyed(text: str) -> Keyed:
    """Each whole value whose key names a kind of secret, as "password" and "DB_USER" do."""
    spans = [
        span
        for document in documents_in(text)
        for start, end, kind, path, *_ in content_of(text, document)
        if kind != "key" and path
        for span in _judged(text, path, start, end)
    ]
    content, keys = Content(text), set[int]()
    for match in _pairs(content.text):
        for span in _judged(content.text, (match["key"],), *match.span("value")):
            spans += content.within([span])
            if span.label in _CREDENTIALS and _is_variable(match):
                keys.update(range(*match.span("key")))
    spans += content.within(_in_tables(content.text))
    if keys:
        text = "".join(" " if at in keys else character for at, character in enumerate(text))
    return Keyed(spans, text)


def _pairs(text: str) -> Iterator[regex.Match]:
    for sign, pattern in _PAIRS:
        for match in matches(pattern, text) if sign in text else ():
            is_speaker = sign == ":" and Line(0, 0, 0, match["key"]).has_role
            if not is_speaker:
                yield match


def _is_variable(pair: regex.Match) -> bool:
    """Whether the key is like DB_PASSWORD or **Password**, and names nobody."""
    is_set_apart = "_" in pair["key"] or "mark" in pair.groupdict()
    return is_set_apart and is_field_name(pair["key"])


def _in_tables(text: str) -> Iterator[Span]:
    for table in matches(_TABLE, text) if "--" in text and "|" in text else ():
        keys = _CELL.findall(table["header"])
        for row in table.spans("row"):
            for key, cell in zip(keys, _CELL.finditer(text, *row), strict=False):
                yield from _judged(text, (key,), *cell.span())


def _inherited(path: Path) -> str | None:
    """All that stands under a password or a key is secret, unless it is a schema of one."""
    is_schema = "properties" in path or path[-1] == "description"
    labels = (cued_label((key,), "") for key in path[:-1] if not is_schema)
    return next((label for label in labels if label in ("KEY", "PASSWORD")), None)


def _judged(text: str, path: Path, start: int, end: int) -> Iterator[Span]:
    written = text[start:end]
    value = written.strip()
    variable = _VARIABLE.fullmatch(path[-1])
    label = variable.lastgroup if variable else cued_label(path, value) or _inherited(path)
    is_signs = label == "PASSWORD" and len(value) >= _FEWEST_SIGNS and not value.isalpha()
    if label and (is_signs or not _NO_VALUE.fullmatch(value)):
        start += written.index(value)
        yield Span(start, start + len(value), label)
