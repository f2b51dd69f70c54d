"""The cells that together hold a row's chat: as messages, and from messages again."""

import ast
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from selectivedp.errors import InputError
from selectivedp.records.content import parse_chat, with_row_spans
from selectivedp.records.json_text import loads_redacted
from selectivedp.records.layouts import HISTORY, MESSAGES, Part
from selectivedp.records.messages import as_json, built_in, turns_of
from selectivedp.records.names import label_of
from selectivedp.records.record import Record
from selectivedp.records.roles import ASSISTANT, INPUT, SYSTEM, TOOLS, USER
from selectivedp.records.rows import Row, parse_json, plain

_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*[{\]]")
_HAS_ROLE = re.compile(r"""["'](?:role|from|speaker)["']\s*:""")
# Outside its strings, NumPy prints no comma between objects, and array(...) around a list.
_NUMPY = re.compile(
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|(\}(?=\s+\{))|\barray(?=\()|,\s*dtype=object"""
)


class Messages(NamedTuple):
    """What a cell holds, and how to make such a cell from as many other messages."""

    messages: Sequence[Any]
    to_cell: Callable[[list[Any]], Any]


def chat_in(row: Row, parts: Sequence[Part], spans: Any = None) -> Record:
    """The chat that these cells make. If one is a completion, that alone is to be learned."""
    cells = {part.role: messages_in(row, part).messages for part in parts}
    messages = [message for each in cells.values() for message in each]
    chat = with_row_spans(parse_chat(messages, row.place), messages, spans, row.place)
    if ASSISTANT not in cells:
        return chat
    first = len(chat.turns) - sum(
        len(turns_of(message, row.place))
        for role in list(cells)[list(cells).index(ASSISTANT) :]
        for message in cells[role]
    )
    turns = (turn._replace(learned=index >= first) for index, turn in enumerate(chat.turns))
    return replace(chat, turns=tuple(turns))


def messages_in(row: Row, part: Part) -> Messages:
    cell = row.cells[part.at]
    if part.role == TOOLS:
        return _tools(cell)
    if part.role == HISTORY:
        return _history(cell, f"{row.place}, {HISTORY}")
    content = content_of(row, part.at)
    if isinstance(content, list | tuple):
        return Messages(content, lambda new: spelled_like(cell, new))
    if part.role == MESSAGES or (part.role in (SYSTEM, INPUT) and _is_blank(content)):
        return Messages([], lambda _: cell)
    text = str(content) if isinstance(content, int | float) else content
    return Messages(
        [{"role": part.role, "content": text}],
        lambda new: cell if new[0]["content"] == text else new[0]["content"],
    )


def content_of(row: Row, at: int) -> Any:
    """A cell's text, or its messages, which it may hold as JSON or as Python prints them."""
    content = plain(row.cells[at])
    if isinstance(content, str) and row.names and _LIST_OF_OBJECTS.match(content):
        label = label_of(row.names[at])
        if label == "MESSAGES" or (label != "TEXT" and _HAS_ROLE.search(content)):
            return collection_in(content, f"{row.place}, messages")
    return content


def collection_in(cell: Any, place: str) -> Any:
    """A list or an object, which a table's cell holds as JSON or as Python prints it."""
    if not isinstance(cell, str):
        return plain(cell)
    try:
        return parse_json(cell, place)
    except InputError:
        literal = _NUMPY.sub(lambda m: m[1] or ("}," if m[2] else ""), cell.strip())
        with (
            suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError),
            warnings.catch_warnings(action="ignore"),  # one about an escape would quote it
        ):
            return ast.literal_eval(literal)
        raise


def spelled_like(cell: Any, new: Any) -> Any:
    """A list or an object, written out as the cell's was."""
    if not isinstance(cell, str):
        return new
    try:
        parse_json(cell, "")
    except InputError:
        return repr(new)
    return as_json(new)


def holds_tools(cell: Any) -> bool:
    return bool(_tools(cell).messages)


def _tools(cell: Any) -> Messages:
    """A list of anything but functions' schemas is a column like any other."""
    tools = None
    with suppress(InputError):
        tools = built_in(collection_in(cell, ""))
    if isinstance(tools, list):
        with suppress(InputError):
            schemas = [collection_in(tool, "") for tool in tools]
            if schemas and all(isinstance(schema, dict) for schema in schemas):

                def to_cell(new: list[Any]) -> Any:
                    redacted = loads_redacted(new[0]["content"])
                    return spelled_like(cell, list(map(spelled_like, tools, redacted)))

                return Messages([{"role": TOOLS, "content": as_json(schemas)}], to_cell)
    return Messages([], lambda _: cell)


def _history(cell: Any, place: str) -> Messages:
    pairs = [] if _is_blank(plain(cell)) else built_in(collection_in(cell, place))
    if isinstance(pairs, list) and all(isinstance(pair, dict) for pair in pairs):
        return Messages(pairs, lambda new: spelled_like(cell, new) if new else cell)
    if not (isinstance(pairs, list) and all(type(p) is list and len(p) == 2 for p in pairs)):
        raise InputError(f"{place}: expected a list of [prompt, reply] pairs")

    def to_cell(new: list[Any]) -> Any:
        texts = [message["content"] for message in new]
        return spelled_like(cell, [texts[at : at + 2] for at in range(0, len(texts), 2)])

    said = (turn for pair in pairs for turn in zip((USER, ASSISTANT), pair, strict=True))
    return Messages([{"role": role, "content": text} for role, text in said], to_cell)


def _is_blank(content: Any) -> bool:
    return content is None or (isinstance(content, str) and not content.strip())
