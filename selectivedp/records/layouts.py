"""The layouts of chat data that are known by their columns' names."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from selectivedp.records.id_columns import is_conversation_column
from selectivedp.records.names import words_of
from selectivedp.records.roles import ASSISTANT, INPUT, SYSTEM, TOOLS, USER

MESSAGES = "messages"  # the role of a column that holds a whole list of them
HISTORY = "history"  # Alpaca's earlier [instruction, response] pairs

_CHATS = ("conversations", "conversation")  # ShareGPT's
_PROMPTS = ("prompt", "instruction", "question", "input")
_INPUTS = ("input", "context")
_COMPLETIONS = ("completion", "output", "response", "answer")
_BESIDE_A_CHAT = {TOOLS: ("tools", "functions"), SYSTEM: ("system", "system prompt")}

_MESSAGE_TEXTS = ("content", "message", "utterance", "body", "message text", "message body")
_SPEAKERS = (
    *("role", "speaker role", "sender role", "author role", "speaker type", "sender type"),
    *("author type", "speaker", "sender", "author", "from"),
)
_ORDERS = (
    *("turn", "turn id", "turn index", "turn number", "turn no", "message index", "seq"),
    *("sequence", "position", "timestamp", "time stamp", "created at", "sent at", "datetime"),
    *("date time", "created", "time", "ts"),
)


class Part(NamedTuple):
    """A column that holds one role's share of a chat."""

    role: str
    at: int


class MessageColumns(NamedTuple):
    """The positions that make a row one message of a conversation."""

    conversation: int
    speaker: int
    order: int | None


def _first(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The position of the first wanted name that a column has."""
    spelled = list(map(_spelled, names))
    return next((spelled.index(name) for name in wanted if name in spelled), None)


@functools.lru_cache(maxsize=1024)
def _spelled(name: str) -> str:
    return "" if any(map(str.isdigit, name)) else " ".join(words_of(name))


def other_text_column(names: Sequence[str]) -> int | None:
    """The text of data that has no `text` or `messages`: a message, or ShareGPT's chat."""
    return _first(names, _MESSAGE_TEXTS if message_columns(names) else _CHATS)


def pair_parts(names: Sequence[str]) -> tuple[Part, ...]:
    """The columns of a prompt and its completion, Alpaca's among them, in the chat's order."""
    prompt, completion = _first(names, _PROMPTS), _first(names, _COMPLETIONS)
    if prompt is None or completion is None:
        return ()
    more = _first(names, _INPUTS)
    positions = {
        HISTORY: _first(names, [HISTORY]),
        USER: prompt,
        INPUT: None if more == prompt else more,
        ASSISTANT: completion,
    }
    own = (Part(role, at) for role, at in positions.items() if at is not None)
    return (*parts_beside(names, has_system=True), *own)


def parts_beside(names: Sequence[str], has_system: bool) -> tuple[Part, ...]:
    """The columns for a chat's tools and, in a layout that `has_system`, its system message."""
    roles = (TOOLS, SYSTEM) if has_system else (TOOLS,)
    positions = {role: _first(names, _BESIDE_A_CHAT[role]) for role in roles}
    return tuple(Part(role, at) for role, at in positions.items() if at is not None)


def message_columns(names: Sequence[str]) -> MessageColumns | None:
    """None unless the columns name a conversation and a speaker."""
    conversation = next((at for at, name in enumerate(names) if is_conversation_column(name)), None)
    speaker = _first(names, _SPEAKERS)
    has_calls = _first(names, ["tool calls"]) is not None  # a row's text alone would lose them
    if conversation is None or speaker is None or has_calls:
        return None
    return MessageColumns(conversation, speaker, _first(names, _ORDERS))
