"""A chat as the model's template writes it, and where its messages end up."""

import re
from itertools import accumulate
from typing import Any

from selectivedp.encoding.base import IGNORED, Ranges, labelled
from selectivedp.errors import InputError
from selectivedp.records import Record

# Noncharacters: one splits a special token's name in a message, the other marks a message's start.
_BREAK, _START = "\ufdd0", "\ufdd1"
_CLOSING = 3  # tokens after a message among which a special one ends it


class Template:
    """The chat template of a tokenizer. A special token's name in a message stays text."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder
        self._special_ids = {*tokenizer.all_special_ids, *(i for i in added if added[i].special)}
        names = tokenizer.convert_ids_to_tokens(list(self._special_ids))
        self._special = re.compile(f"(?={'|'.join(map(re.escape, names))}).", re.DOTALL)

    def check(self, record: Record, place: str, locates: bool) -> None:
        """Refuse a chat that the template refuses or, if it `locates` messages, rearranges."""
        self._render(record, place)
        if locates and self._shifts(record, place) is None:
            raise InputError(f"the model's chat template drops or repeats a message of {place}")

    def encode(self, record: Record, ranges: Ranges | None) -> tuple[list[int], list[int]]:
        """Ids and labels. A range that passes a message's end takes in the token that ends it."""
        parts = self._render(record).split(_BREAK)
        options = {"add_special_tokens": False, "split_special_tokens": False, "verbose": False}
        found = self._tokenizer(parts, **options)
        ids = [token for part in found["input_ids"] for token in part]
        shifts = None if ranges is None else self._shifts(record)
        if ranges is None or shifts is None:
            return ids, ids
        starts = accumulate(map(len, parts), initial=0)
        offsets = [
            (start + first, start + last)
            for start, part in zip(starts, found.encodings, strict=False)
            for first, last in part.offsets
        ]
        moved, closed = [], []
        for (first, last, shift), turn in zip(shifts, record.turns, strict=True):
            inside = ((max(start, first), min(end, last)) for start, end in ranges)
            moved += [(start + shift, end + shift) for start, end in inside if start < end]
            closed += [last + shift for start, end in ranges if start <= turn.end < end]
        labels = labelled(ids, offsets, moved)
        for end in closed:
            after = [i for i, (start, _) in enumerate(offsets) if start >= end][:_CLOSING]
            count = next((n for n, i in enumerate(after, 1) if ids[i] in self._special_ids), 1)
            for index in after[:count]:
                labels[index] = ids[index]
        return ids, [IGNORED, *labels[1:]]

    def end_of_turn(self) -> list[int]:
        """The token with which the template closes a reply, if it has one of its own for that."""
        chat = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": _START}]
        try:
            _, found, closing = self._apply(chat, "a greeting").rpartition(_START)
        except InputError:
            return []
        tokens = self._tokenizer(closing, add_special_tokens=False)["input_ids"] if found else []
        added = self._tokenizer.added_tokens_decoder
        own = self._special_ids | {token for token in added if added[token].content.strip()}
        return [token for token in tokens[:_CLOSING] if token in own][:1]

    def _shifts(self, record: Record, place: str = "a chat") -> list[tuple[int, int, int]] | None:
        """Of each message less its outer spaces: its range, and how far the template moves it."""
        pieces = self._render(record, place, _START).replace(_BREAK, "").split(_START)
        if len(pieces) != len(record.turns) + 1:
            return None
        shifts = []
        for turn, position in zip(record.turns, accumulate(map(len, pieces)), strict=False):
            content = record.text[turn.start : turn.end]
            first = turn.end - len(content.lstrip())
            shifts.append((first, first + len(content.strip()), position - first))
        return shifts

    def _render(self, record: Record, place: str = "a chat", mark: str = "") -> str:
        messages = record.messages()
        for message in messages:
            content = re.sub(f"[{_BREAK}{_START}]", "\ufffd", message["content"])
            content = self._special.sub(rf"\g<0>{_BREAK}", content)
            message["content"] = re.sub(r"^\s*", rf"\g<0>{mark}", content)
        return self._apply(messages, place)

    def _apply(self, messages: list[dict[str, str]], place: str) -> str:
        try:
            return self._tokenizer.apply_chat_template(messages, tokenize=False)
        except Exception:  # a template raises what it likes, and may quote the chat
            raise InputError(
                f"the model's chat template refuses {place}; check its roles and their order"
            ) from None
