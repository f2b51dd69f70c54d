"""One message of a chat, in the forms of OpenAI, Anthropic, transformers and ShareGPT.

`turns_of` reads what a message says, and `texts_by_path` where other text would go.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from selectivedp.errors import InputError
from selectivedp.records.json_text import loads_redacted
from selectivedp.records.roles import REASONING, TOOL, TOOL_CALL, USUAL_ROLES, role_meant
from selectivedp.records.rows import parse_json, plain

_ROLE_KEYS = ("role", "from", "speaker", "sender", "author")
_CONTENT_KEYS = ("content", "value", "text", "message", "utterance", "body")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")

Path = tuple[str | int, ...]


class Said(NamedTuple):
    """What becomes one turn.

    Attributes:
        paths: Where in the message it stands. A content in several parts has several places.
        call_id: The id of a tool call, or of the call that a result answers.
        is_content: Whether it is the message's own text, in which its `spans` count.
    """

    role: str
    text: Any
    paths: tuple[Path, ...]
    call_id: Any = None
    is_content: bool = False


def is_message(item: Any) -> bool:
    return isinstance(item, Mapping) and role_key(item) is not None


def role_key(message: Mapping[str, Any]) -> str | None:
    return next((key for key in _ROLE_KEYS if isinstance(message.get(key), str)), None)


def turns_of(message: Any, place: str) -> list[Said]:
    """A message's tool results, reasoning, content and tool calls, in that order."""
    if not is_message(message):
        raise InputError(f"{place}: expected an object with a 'role' and a 'content'")
    if len(message) == 2 and isinstance(message.get("content"), str):  # the usual case, quickly
        return [Said(_role(message), message["content"], (("content",),), is_content=True)]
    message = built_in(message)
    keys = [key for key in _CONTENT_KEYS if key in message]
    key = next((key for key in (*keys, "refusal") if message.get(key)), keys[0] if keys else "")
    if key != "refusal" and message.get("refusal"):
        raise InputError(f"{place}: 'refusal' would be lost; move it into 'content'")
    role = _role(message)
    parts = list(_parts(message.get(key), key, role, place))
    parts += [
        Said(REASONING, message[name], ((name,),))
        for name in _REASONING_KEYS
        if isinstance(message.get(name), str) and message[name]
    ]
    parts += _calls(message, place)
    if not parts and not key:
        raise InputError(f"{place}: no 'content'")

    results, thoughts, calls = (
        [part for part in parts if part.role == kind and not part.is_content]
        for kind in (TOOL, REASONING, TOOL_CALL)
    )
    texts = [part for part in parts if part.is_content]
    if results and not texts and role_meant(role):  # any other role may be a name
        return [*results, *thoughts, *calls]
    text = texts[0].text if len(texts) == 1 else "\n".join(part.text for part in texts)
    paths = tuple(part.paths[0] for part in texts)
    return [*results, *thoughts, Said(role, text, paths, message.get("tool_call_id"), True), *calls]


def _role(message: Mapping[str, Any]) -> str:
    """Under `role` an unusual name stays as it is, since a row's spans count its characters."""
    given = message[role_key(message) or ""]
    if (usual := given.strip().lower()) in USUAL_ROLES:
        return usual
    return given if given == message.get("role") else role_meant(given) or given


def _parts(content: Any, key: str, role: str, place: str) -> Iterator[Said]:
    if content is None:
        return
    if role_meant(role) in (TOOL, TOOL_CALL) and not _is_text(content):
        content = as_json(content)
    if not isinstance(content, list):
        yield Said(role, content, ((key,),), is_content=True)
        return
    for index, part in enumerate(content):
        match part:
            case str():
                yield Said(role, part, ((key, index),), is_content=True)
            case {"text": str(text)}:
                yield Said(role, text, ((key, index, "text"),), is_content=True)
            case {"type": "thinking", "thinking": str(text)}:
                yield Said(REASONING, text, ((key, index, "thinking"),))
            case {"type": "tool_use"}:
                yield _call(part, (key, index), part.get("id"), place)
            case {"type": "tool_result"}:
                result = part.get("content") or ""
                text = result if isinstance(result, str) else as_json(result)
                yield Said(TOOL, text, ((key, index, "content"),), part.get("tool_use_id"))
            case _:
                raise InputError(f"{place}: a part of the content is not text, and would be lost")


def _is_text(content: Any) -> bool:
    """Whether a tool's result is a string or parts of text, and not data."""
    if not (isinstance(content, list) and content):
        return isinstance(content, str)
    fields = ({k for k, v in p.items() if v} if isinstance(p, dict) else None for p in content)
    return all(each in ({"text"}, {"type", "text"}) for each in fields)


def _calls(message: Mapping[str, Any], place: str) -> Iterator[Said]:
    if call := message.get("function_call"):
        yield _call(call, ("function_call",), None, place)
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        raise InputError(f"{place}: 'tool_calls' must be a list")
    for index, call in enumerate(calls):
        fields = call if isinstance(call, dict) else {}
        inner: Path = ("function",) if fields.get("function") else ()
        path: Path = ("tool_calls", index, *inner)
        yield _call(fields.get("function") or fields, path, fields.get("id"), place)


def _call(function: Any, path: Path, call_id: Any, place: str) -> Said:
    if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
        raise InputError(f"{place}: a tool call needs the 'name' of its function")
    arguments = function.get(_arguments_key(function)) or {}
    if isinstance(arguments, str):
        with suppress(InputError):  # a model's broken arguments stay a string
            arguments = parse_json(arguments, place)
    text = as_json({"name": function["name"], "arguments": arguments})
    return Said(TOOL_CALL, text, (path,), call_id)


def _arguments_key(function: Mapping[str, Any]) -> str:
    keys = ("arguments", "input", "args", "parameters")
    return next((key for key in keys if function.get(key) is not None), keys[0])


def texts_by_path(message: Mapping[str, Any], texts: Iterator[str]) -> dict[Path, Any]:
    """What to write where, so that the message says the next of `texts` in each of its turns.

    A content's parts after the first get `...`, since the first then holds all its text.
    """
    written: dict[Path, Any] = {}
    for said in turns_of(message, ""):
        text = next(texts)
        written |= dict.fromkeys(said.paths, ...)
        for path in said.paths[:1]:
            old = _at(message, path)
            if said.role == TOOL_CALL and not said.is_content:
                del written[path]
                (name, arguments), key = loads_redacted(text).values(), _arguments_key(old)
                written[*path, "name"] = name
                written[*path, key] = _like(old.get(key), arguments)
            else:
                written[path] = text if isinstance(old, str) else old and _as_data(text)
    return written


def _as_data(text: str) -> Any:
    """A result that was data. A bare number with a mask in its place is text."""
    with suppress(ValueError):
        return loads_redacted(text)
    return text


def _at(message: Any, path: Path) -> Any:
    for step in path:
        message = message.get(step) if isinstance(message, Mapping) else message[step]
    return message


def _like(old: Any, arguments: Any) -> Any:
    """Arguments that were given as a string of JSON become one again."""
    if old and isinstance(old, str) and not isinstance(arguments, str):
        return as_json(arguments)
    return old and arguments


def as_json(value: Any) -> str:
    """As chat templates write it."""
    return json.dumps(value, ensure_ascii=False, default=str)


def built_in(value: Any) -> Any:
    """A value as dicts and lists, where pandas or Arrow gave arrays."""
    value = plain(value)
    if isinstance(value, Mapping):
        return {key: built_in(each) for key, each in value.items()}
    return list(map(built_in, value)) if isinstance(value, list | tuple) else value
