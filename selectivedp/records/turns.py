"""A chat's turns, and the messages that they make for a chat template."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from selectivedp.records.json_text import loads_redacted
from selectivedp.records.roles import (
    ASSISTANT,
    INPUT,
    REASONING,
    TOOL,
    TOOL_CALL,
    TOOLS,
    USER,
    role_meant,
)

# Which turn goes on with the message that the turn before it is part of.
_CONTINUATIONS = {
    (USER, INPUT),
    (REASONING, REASONING),
    (REASONING, ASSISTANT),
    (REASONING, TOOL_CALL),
    (ASSISTANT, TOOL_CALL),
    (TOOL_CALL, TOOL_CALL),
}


class Turn(NamedTuple):
    """One message of a chat, whose content is `text[start:end]` of its record.

    The assistant's reasoning, each of its tool calls and the chat's tools are turns too.

    Attributes:
        role: Who speaks, such as "user".
        start: Where the content begins in the record's text.
        end: Where it ends.
        tag: A public label for the message, which is never detected or replaced. A model in
            training reads it in brackets before the content.
        learned: False for a reply that is only context, and is not to be learned.
        answers: For a tool's result that comes out of order, its call's number, from 1.
    """

    role: str
    start: int
    end: int
    tag: str = ""
    learned: bool = True
    answers: int = 0

    @property
    def kind(self) -> str:
        """The role by its usual name: "user" for "Customer"."""
        return role_meant(self.role) or self.role

    @property
    def is_reply(self) -> bool:
        """Whether the assistant writes it."""
        return self.kind in (ASSISTANT, REASONING, TOOL_CALL)

    def role_range(self) -> tuple[int, int]:
        """Where the role stands in the record's text."""
        return self.start - 2 - len(self.role), self.start - 2


def by_message(turns: Sequence[Turn]) -> list[list[Turn]]:
    """The turns of each message. The chat's tools are no message."""
    groups: list[list[Turn]] = []
    for turn in turns:
        if groups and (groups[-1][-1].kind, turn.kind) in _CONTINUATIONS:
            groups[-1].append(turn)
        elif turn.kind != TOOLS:
            groups.append([turn])
    return groups


def template_messages(text: str, turns: Sequence[Turn]) -> list[dict[str, Any]]:
    """A message for each group of `by_message`. Calls get new ids, which their results repeat."""
    calls: list[dict[str, Any]] = []
    unanswered: list[dict[str, Any]] = []
    messages = []
    for group in by_message(turns):
        messages.append(message := _message(text, group))
        for call in message.get("tool_calls", ()):
            calls.append(call)
            call["id"] = f"call{len(calls):05}"  # Mistral's templates want nine characters
        unanswered = list(message.get("tool_calls", unanswered))
        if message["role"] == TOOL and unanswered:
            number = group[0].answers
            call = calls[number - 1] if 0 < number <= len(calls) else unanswered[0]
            unanswered = [each for each in unanswered if each is not call]
            message |= {"tool_call_id": call["id"], "name": call["function"]["name"]}
    return messages


def _message(text: str, group: Sequence[Turn]) -> dict[str, Any]:
    thoughts, contents, calls = [], [], []
    for turn in group:
        said = text[turn.start : turn.end]
        if turn.kind == REASONING:
            thoughts.append(said)
        elif turn.kind == TOOL_CALL and (functions := _functions(said)):
            calls += [{"type": "function", "function": function} for function in functions]
        elif said:
            contents.append(said)
    role = ASSISTANT if group[0].is_reply else group[0].kind
    message: dict[str, Any] = {"role": role, "content": "\n\n".join(contents)}
    extras = {"reasoning_content": "\n\n".join(thoughts), "tool_calls": calls}
    return message | {name: value for name, value in extras.items() if value}


def _functions(text: str) -> list[dict[str, Any]]:
    """The name and the arguments of each call in a turn; none if it is not JSON of that form."""
    functions = []
    for call in _objects(text):
        if not isinstance(call.get("name"), str):
            return []
        arguments = call.get("arguments", call.get("parameters", {}))
        if isinstance(arguments, str):
            arguments = next(iter(_objects(arguments)), arguments)
        functions.append({"name": call["name"], "arguments": arguments})
    return functions


def tools_of(text: str, turns: Sequence[Turn]) -> list[dict[str, Any]]:
    """In OpenAI's form, which templates expect, though data often has the function alone."""
    tools = (tool for t in turns if t.kind == TOOLS for tool in _objects(text[t.start : t.end]))
    return [t if "function" in t else {"type": "function", "function": t} for t in tools]


def _objects(text: str) -> list[dict[str, Any]]:
    with suppress(ValueError, RecursionError):
        parsed = loads_redacted(text)
        items = parsed if isinstance(parsed, list) else [parsed]
        if all(isinstance(item, dict) for item in items):
            return items
    return []
