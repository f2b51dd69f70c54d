"""A chat as the model's template writes it, and where its messages end up."""

import json
from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any

from selectivedp.encoding.base import IGNORED, Ranges, common_prefix, labelled
from selectivedp.encoding.marks import (
    BREAK,
    CALL,
    CONTENT,
    CUT,
    END,
    RESERVED,
    THOUGHT,
    Marked,
    any_of,
    broken,
    each_string,
    marked,
)
from selectivedp.encoding.rendered import Rendered
from selectivedp.encoding.style import (
    Message,
    Style,
    example_call,
    example_result,
    example_tool,
    said,
)
from selectivedp.errors import InputError
from selectivedp.records import Record, Turn
from selectivedp.records.json_text import completed
from selectivedp.records.roles import ASSISTANT, SYSTEM, TOOL, TOOL_CALL, USER
from selectivedp.records.turns import by_message

_CLOSING = 3  # tokens after a message among which a special one ends it


class Template:
    """The chat template of a tokenizer. A special token's name in a message stays text.

    With `excerpts`, a record may have been cut out of a longer one, even within a tool call.
    """

    def __init__(self, tokenizer: Any, excerpts: bool = False) -> None:
        self._tokenizer, self._excerpts = tokenizer, excerpts
        added = tokenizer.added_tokens_decoder
        self._special_ids = {*tokenizer.all_special_ids, *(i for i in added if added[i].special)}
        names = tokenizer.convert_ids_to_tokens(list(self._special_ids))
        self._special = any_of(names)
        # Some tokenizers do not call the tokens of their template special.
        source = json.dumps(tokenizer.chat_template, ensure_ascii=False)
        tags = (token.content for token in added.values() if token.content.startswith(("<", "[")))
        self._controls = any_of({*names, *(tag for tag in tags if len(tag) > 2 and tag in source)})
        self._styles: dict[bool, Style] = {}
        self._markups: dict[tuple[str, bool], tuple[str, str]] = {}

    def takes(self, record: Record) -> bool:
        """Whether it is a chat, or a text that this template has rendered."""
        if record.turns:
            return True
        if self._excerpts:
            return bool(self._special.search(record.text))
        return record.text.startswith(("<", "[")) and self._rendered.is_chat(record.text)

    def check(self, record: Record, place: str, locates: bool) -> bool:
        """Refuse a chat that the template refuses or, if it `locates` messages, rearranges.

        Returns whether the template leaves out some of its text, as many do earlier reasoning.
        """
        messages, tools = self._messages(record)
        self._render(messages, tools, place=place)
        numbers = range(len(messages))
        chat = self._render(messages, tools, numbers, place)
        if locates and not all(_is_written_once(chat, n, messages[n]) for n in numbers):
            raise InputError(f"the model's chat template drops or repeats a message of {place}")
        return any(_is_cut(chat, n, messages[n]) for n in numbers)

    def encode(self, record: Record, ranges: Ranges | None) -> tuple[list[int], list[int]]:
        """Ids and labels. A range that passes a message's end takes in the token that ends it."""
        if not record.turns:
            ids, offsets = self._tokens(self._rendered.guarded(RESERVED.sub("\ufffd", record.text)))
            return ids, ids if ranges is None else [IGNORED, *labelled(ids, offsets, ranges)[1:]]
        messages, tools = self._messages(record)
        if ranges is None:
            ids, _ = self._tokens(self._render(messages, tools).text)
            return ids, ids
        groups = by_message(record.turns)
        touched = [n for n, turns in enumerate(groups) if _touches(ranges, turns)]
        after_calls = [n + 1 for n in touched if "tool_calls" in messages[n]]
        chat = self._render(messages, tools, {*touched, *after_calls})
        ids, offsets = self._tokens(chat.text)
        moved: list[tuple[int, int]] = []
        closed: list[int] = []  # where a reply's closing tokens begin
        for number in (n for n in touched if chat.at(n, CONTENT, CALL)):
            turn, *others = groups[number]
            if others or messages[number].keys() & {"tool_calls", "reasoning_content"}:
                own = self._whole(chat, number, bool(tools))
                moved += own
                closed += [end for _, end in own]
            else:
                moved += _moved(record, turn, ranges, chat.at(number, CONTENT)[0])
                is_closed = any(start <= turn.end < end for start, end in ranges)
                closed += chat.at(number, END)[:is_closed]
        labels = labelled(ids, offsets, sorted(moved))
        starts = [start for start, _ in offsets]
        for first in (bisect_left(starts, end) for end in closed):
            after = ids[first : first + _CLOSING]
            count = next((n for n, token in enumerate(after, 1) if token in self._special_ids), 1)
            labels[first : first + count] = after[:count]
        return ids, [IGNORED, *labels[1:]]

    def end_of_turn(self) -> list[int]:
        """The token with which the template closes a reply, if it has one of its own for that."""
        chat = self._example([said(USER), said(ASSISTANT)])
        closing = "".join(chat.text[end:] for end in chat.at(1, END)[-1:])
        tokens = self._tokenizer(closing, add_special_tokens=False)["input_ids"]
        added = self._tokenizer.added_tokens_decoder
        own = self._special_ids | {token for token in added if added[token].content.strip()}
        return [token for token in tokens[:_CLOSING] if token in own][:1]

    def _whole(self, chat: Marked, number: int, has_tools: bool) -> Ranges:
        """A reply with reasoning or calls, from the markup that opens it to its last token."""
        text = chat.text.replace(BREAK, "")
        words, calls = chat.at(number, THOUGHT, CONTENT), chat.at(number, CALL)

        def opened(place: int, part: str) -> int:
            opening = self._markup(part, has_tools)[0] if place in chat.at(number, part) else ""
            before = text[max(0, place - len(opening)) : place]
            return place - len(common_prefix([before[::-1], opening[::-1]]))

        spoken = [(opened(words[0], THOUGHT), end) for end in chat.at(number, END)[:1]]
        if not calls:
            return spoken
        following = chat.at(number + 1, THOUGHT, CONTENT, CALL)
        end = next((place for place in following if place > calls[0]), len(text))
        found = text.rfind(self._markup(CALL, has_tools)[1], calls[0], end)
        last = end if found < 0 else found
        goes_on_to_calls = not spoken or self._style(has_tools).writes_text_with_calls
        if words and words[0] < calls[0] and goes_on_to_calls:
            return [(opened(words[0], THOUGHT), last)]
        return [*spoken, (opened(calls[0], CALL), last)]

    def _markup(self, part: str, has_tools: bool) -> tuple[str, str]:
        """What a model writes before its reasoning or a function's name, and its last token."""
        if (part, has_tools) not in self._markups:
            tools = [example_tool()] * has_tools
            thinks = said(ASSISTANT) | {"reasoning_content": "Well"}
            chat = self._example([said(USER), example_call() if part == CALL else thinks], tools)
            prompt = self._apply(*self._style(has_tools).fitted([said(USER)], tools), prompts=True)
            before = "".join(chat.text[:place] for place in chat.at(1, part)[:1])
            _, offsets = self._tokens(chat.text.rstrip())
            last_token = chat.text[offsets[-1][0] :].strip() if offsets else ""
            opening = before[len(common_prefix([before, prompt])) :]
            self._markups[part, has_tools] = opening, last_token
        return self._markups[part, has_tools]

    @cached_property
    def _rendered(self) -> Rendered:
        user, reply = said(USER), said(ASSISTANT)
        plain = self._example([user, reply, user, reply])
        calls = [said(SYSTEM), user, example_call(), example_result(), reply]
        thinks = [user, reply | {"reasoning_content": "Well"}]
        others = [self._example(calls, [example_tool()]), self._example(thinks)]
        bounds = zip(plain.at(0, END), plain.at(1, CONTENT), strict=False)
        return Rendered(
            [chat.text for chat in (plain, *others)],
            next((plain.text[start:end].strip() for start, end in bounds), ""),
            self._special,
            bos=self._tokenizer.bos_token or "",
            eos=self._tokenizer.eos_token,
        )

    def _style(self, has_tools: bool) -> Style:
        """A tokenizer may have another template for chats with tools."""
        if has_tools not in self._styles:
            usual = [example_tool()] * has_tools
            self._styles[has_tools] = Style.of(lambda chat, own: self._apply(chat, own or usual))
        return self._styles[has_tools]

    def _messages(self, record: Record) -> tuple[list[Message], list[Message]]:
        """The chat's messages and tools, in which no text can pass for the template's own."""

        def guarded(value: Message, is_outsider: bool) -> Message:
            names = self._controls if is_outsider else self._special
            return each_string(value, lambda text: names.sub(broken, RESERVED.sub("\ufffd", text)))

        record = replace(record, text=record.text.replace(CUT, "\ufffd"))
        if self._excerpts:
            record = _with_call_completed(record)
        tools = [guarded(tool, is_outsider=False) for tool in record.tools()]
        messages = map(self._style(bool(tools)).with_reasoning_apart, record.messages())
        return [guarded(each, each["role"] in (USER, TOOL)) for each in messages], tools

    def _render(
        self,
        messages: Sequence[Message],
        tools: list[Message],
        marks: Container[int] = (),
        place: str = "a chat",
    ) -> Marked:
        """The chat as text, with the places of the messages whose numbers are in `marks`."""
        messages = [marked(each, n) if n in marks else each for n, each in enumerate(messages)]
        if not (text := self._apply(*self._style(bool(tools)).fitted(messages, tools))):
            raise InputError(
                f"the model's chat template refuses {place}; check its roles and their order"
            )
        return Marked.of(_up_to_cut(text))

    def _example(self, messages: list[Message], tools: list[Message] | None = None) -> Marked:
        """A made-up chat with all its marks; empty if the template refuses it."""
        with suppress(InputError):
            return self._render(messages, tools or [], range(len(messages)))
        return Marked("", {})

    def _apply(self, messages: list[Message], tools: list[Message], prompts: bool = False) -> str:
        """Empty if the template refuses. It raises what it likes, and may quote the chat."""
        with suppress(Exception):
            return self._tokenizer.apply_chat_template(
                messages, tools=tools or None, tokenize=False, add_generation_prompt=prompts
            )
        return ""

    def _tokens(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Ids, and from a fast tokenizer their offsets, not counting breaks."""
        parts = text.split(BREAK)
        options = {"add_special_tokens": False, "split_special_tokens": False, "verbose": False}
        found = self._tokenizer(parts, **options)
        starts = accumulate(map(len, parts), initial=0)
        offsets = [
            (start + first, start + last)
            for start, part in zip(starts, found.encodings or (), strict=False)
            for first, last in part.offsets
        ]
        return [token for part in found["input_ids"] for token in part], offsets


def _is_written_once(chat: Marked, number: int, message: Message) -> bool:
    if "tool_calls" in message:  # a function's name may be repeated above its result
        return len(chat.at(number, CALL)) >= len(message["tool_calls"])
    return len(chat.at(number, CONTENT)) == 1


def _is_cut(chat: Marked, number: int, message: Message) -> bool:
    parts = {THOUGHT: message.get("reasoning_content"), CONTENT: message["content"]}
    return any(text and not chat.at(number, part) for part, text in parts.items())


def _touches(ranges: Ranges, turns: Sequence[Turn]) -> bool:
    return any(start <= turns[-1].end and turns[0].start < end for start, end in ranges)


def _moved(record: Record, turn: Turn, ranges: Ranges, place: int) -> Iterator[tuple[int, int]]:
    """The ranges' parts within a message less its outer spaces, which now stands at `place`."""
    content = record.text[turn.start : turn.end]
    first = turn.end - len(content.lstrip())
    last = first + len(content.strip())
    for start, end in ranges:
        if (start := max(start, first)) < (end := min(end, last)):
            yield start + place - first, end + place - first


def _with_call_completed(record: Record) -> Record:
    last = record.turns[-1]
    if last.kind != TOOL_CALL or not (call := completed(record.text[last.start : last.end], CUT)):
        return record
    text = record.text[: last.start] + call
    return Record(text, turns=(*record.turns[:-1], last._replace(end=len(text))))


def _up_to_cut(text: str) -> str:
    """Between two cuts stands a number, which was given to the template in quotes."""
    match text.split(CUT):
        case [before, number, _]:
            return before.removesuffix('"') + number
        case pieces:
            return pieces[0]
