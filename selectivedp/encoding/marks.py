"""Marks that go through a chat template with the messages, to show where each ends up.

They are Unicode's noncharacters, which are first taken out of the data.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

BREAK = "\ufdd0"  # splits a special token's name, so that it stays text
THINK_END = "\ufdd3"  # stands for "</think>", at which some templates cut a reply
CUT = "\ufdd4"  # where an excerpt ends inside a tool call

RESERVED = re.compile("[\ufdd0-\ufdd3]")
_MARK = re.compile("\ufdd1(\\w+) (\\d+)\ufdd2")

CONTENT, END, THOUGHT, CALL = "content", "end", "thought", "call"


class Marked(NamedTuple):
    """A rendered chat, and the offsets of each (part, message's number), not counting breaks."""

    text: str
    places: dict[tuple[str, int], list[int]]

    @classmethod
    def of(cls, rendered: str) -> "Marked":
        pieces = _MARK.split(rendered.replace(THINK_END, "</think>"))
        places, position = defaultdict(list), 0
        for before, part, number in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
            position += len(before) - before.count(BREAK)
            places[part, int(number)].append(position)
        return cls("".join(pieces[::3]), dict(places))

    def at(self, number: int, *parts: str) -> list[int]:
        """Where these parts of a message begin, in order."""
        return sorted(place for part in parts for place in self.places.get((part, number), ()))


def marked(message: dict[str, Any], number: int) -> dict[str, Any]:
    """The message with marks inside its outer white space, which a template may trim."""

    def mark(part: str) -> str:
        return f"\ufdd1{part} {number}\ufdd2"

    def between(text: str, first: str, last: str = "") -> str:
        start = len(text) - len(text.lstrip())
        end = start + len(text.strip())
        return text[:start] + first + text[start:end] + last + text[end:]

    new = dict(message)
    if message["content"] or "tool_calls" not in message:
        new["content"] = between(message["content"], mark(CONTENT), mark(END))
    if message.get("reasoning_content"):
        new["reasoning_content"] = between(message["reasoning_content"], mark(THOUGHT))
    if "tool_calls" in message:
        new["tool_calls"] = [
            call | {"function": call["function"] | {"name": mark(CALL) + call["function"]["name"]}}
            for call in message["tool_calls"]
        ]
    return new


def any_of(names: Iterable[str]) -> re.Pattern[str]:
    """A pattern for these tokens' names, the longest first."""
    return re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)")


def broken(name: re.Match[str]) -> str:
    return name[0][0] + BREAK + name[0][1:]


def each_string(value: Any, change: Callable[[str], str]) -> Any:
    """A message or a schema, with every string in it changed."""
    if isinstance(value, dict):
        return {change(key): each_string(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [each_string(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
