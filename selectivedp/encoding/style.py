"""What a chat template can write, and messages in a form that it writes whole.

Many templates drop tools, calls, reasoning or unknown roles in silence. Those then go into the
messages' text, in the tags that Qwen and Hermes use.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from selectivedp.encoding.marks import THINK_END
from selectivedp.records.messages import as_json
from selectivedp.records.roles import ASSISTANT, SYSTEM, TOOL, USER

Message = dict[str, Any]
Render = Callable[[list[Message], list[Message]], str]  # messages and tools; empty if it refuses

_THINKING = re.compile(r"\s*(?:<think>)?(?P<reasoning>.*?)</think>\s*", re.DOTALL)
_PROBE = "Zq7"  # a word that no template has of its own


def said(role: str, content: str | None = "Hello") -> Message:
    return {"role": role, "content": content}


def example_call(name: str = "look_up") -> Message:
    call = {"name": name, "arguments": {"city": _PROBE}}
    calls = [{"type": "function", "id": "call00001", "function": call}]
    return said(ASSISTANT, "") | {"tool_calls": calls}


def example_result(content: str = "Sunny") -> Message:
    return said(TOOL, content) | {"tool_call_id": "call00001", "name": "look_up"}


def example_tool(name: str = "look_up") -> Message:
    fields = {"city": {"type": "string", "description": "Where."}}
    parameters = {"type": "object", "properties": fields, "required": ["city"]}
    function = {"name": name, "description": "Looks.", "parameters": parameters}
    return {"type": "function", "function": function}


@dataclass(frozen=True)
class CallForm:
    """How a template wants a message with tool calls."""

    json_arguments: bool = False
    no_content: str | None = ""

    def of(self, message: Message) -> Message:
        calls = [call | {"function": self._function(call)} for call in message["tool_calls"]]
        return message | {"content": message["content"] or self.no_content, "tool_calls": calls}

    def _function(self, call: Message) -> Message:
        function = call["function"]
        if self.json_arguments and not isinstance(function["arguments"], str):
            return function | {"arguments": as_json(function["arguments"])}
        return function


@dataclass(frozen=True)
class Style:
    """What a template was found to do with made-up chats.

    Attributes:
        calls: None if it writes no tool calls.
        reasoning: The field from which it writes reasoning, if any.
        alternates: Whether the user and the assistant must take turns, the user first.
    """

    calls: CallForm | None
    reasoning: str | None
    writes_tools: bool
    writes_results: bool
    writes_system: bool
    writes_any_role: bool
    writes_several_calls: bool
    writes_text_with_calls: bool
    alternates: bool

    @classmethod
    def of(cls, render: Render) -> "Style":
        def writes(*messages: Message, times: int = 1) -> bool:
            return render(list(messages), []).count(_PROBE) >= times

        user, call = said(USER), example_call()
        forms = (CallForm(as_text, empty) for as_text in (False, True) for empty in ("", None))
        calls = next((form for form in forms if writes(user, form.of(call))), None)
        asked = calls.of(call) if calls else said(ASSISTANT, _PROBE)
        twice = call | {"tool_calls": call["tool_calls"] * 2}
        fields = ("reasoning_content", "thinking", "reasoning")
        takes_any_order = all(writes(said(role, _PROBE), user) for role in (ASSISTANT, USER))
        return cls(
            calls=calls,
            reasoning=next(
                (f for f in fields if writes(user, said(ASSISTANT) | {f: _PROBE})), None
            ),
            writes_tools=_PROBE in render([user], [example_tool(_PROBE)]),
            writes_results=writes(user, asked, example_result(_PROBE), times=2),
            writes_system=writes(said(SYSTEM, _PROBE), user, said(ASSISTANT)),
            writes_any_role=takes_any_order and writes(user, said("speaker", _PROBE)),
            writes_several_calls=bool(calls and writes(user, calls.of(twice), times=2)),
            writes_text_with_calls=not calls or writes(user, asked | {"content": _PROBE}, times=2),
            alternates=not takes_any_order,
        )

    def with_reasoning_apart(self, message: Message) -> Message:
        """A reply that begins with <think> gives that up, if the template has a field for it."""
        may_think = self.reasoning and message["role"] == ASSISTANT
        thinking = _THINKING.match(message["content"]) if may_think else None
        if thinking is None or "reasoning_content" in message:
            return message
        content = message["content"][thinking.end() :]
        return message | {"content": content, "reasoning_content": thinking["reasoning"].strip()}

    def fitted(
        self, messages: Sequence[Message], tools: list[Message]
    ) -> tuple[list[Message], list[Message]]:
        """The messages and the tools to give the template."""
        messages = list(messages)
        if tools and not self.writes_tools:
            listed = "\n".join(["<tools>", *map(as_json, tools), "</tools>"])
            own = [messages.pop(0)["content"]] if messages and messages[0]["role"] == SYSTEM else []
            messages, tools = [said(SYSTEM, "\n\n".join([*own, listed])), *messages], []
        fitted = [each for message in messages for each in self._fitted(message)]
        return _alternating(fitted) if self.alternates else fitted, tools

    def _fitted(self, message: Message) -> list[Message]:
        role, content = message["role"], message["content"]
        if role == ASSISTANT:
            return self._reply(message)
        if role == TOOL and not self.writes_results:
            return [said(USER, f"<tool_response>\n{content}\n</tool_response>")]
        if role in (SYSTEM, "developer") and not (self.writes_system and self.writes_any_role):
            return [said(SYSTEM if self.writes_system else USER, content)]
        if role not in (SYSTEM, USER, TOOL) and not self.writes_any_role:
            return [said(USER, f"{role}: {content}")]
        return [message]

    def _reply(self, message: Message) -> list[Message]:
        """One message, or several if the template takes a call only by itself."""
        content, calls = message["content"], message.get("tool_calls", [])
        fields = {}
        if (reasoning := message.get("reasoning_content")) and self.reasoning:
            fields = {self.reasoning: reasoning}
        elif reasoning:
            content = f"<think>\n{reasoning}\n</think>\n\n{content}"
        content = content.replace("</think>", THINK_END)
        if not (calls and self.calls):
            tagged = (f"<tool_call>\n{as_json(call['function'])}\n</tool_call>" for call in calls)
            return [said(ASSISTANT, _joined([content, *tagged])) | fields]
        groups = [calls] if self.writes_several_calls else [[call] for call in calls]
        replies = [said(ASSISTANT, "") | {"tool_calls": group} for group in groups]
        if content and not self.writes_text_with_calls:
            replies.insert(0, said(ASSISTANT))
        replies[0] |= {"content": content} | fields
        return [self.calls.of(each) if "tool_calls" in each else each for each in replies]


def _joined(parts: list[str]) -> str:
    return (
        "".join(part if part.endswith("\n") else f"{part}\n" for part in parts[:-1] if part)
        + parts[-1]
    )


def _alternating(messages: list[Message]) -> list[Message]:
    """Messages in a row from one side become one, and the user says nothing where it must speak."""
    joined: list[Message] = []
    for message in messages:
        last = joined[-1] if joined else said(SYSTEM)
        is_plain = last.keys() == message.keys() == {"role", "content"}
        if joined and is_plain and last["role"] == message["role"]:
            joined[-1] = said(last["role"], f"{last['content']}\n{message['content']}")
            continue
        is_out_of_turn = last["role"] in (SYSTEM, ASSISTANT) and "tool_calls" not in last
        if is_out_of_turn and message["role"] == ASSISTANT:
            joined.append(said(USER, ""))
        joined.append(message)
    return joined
