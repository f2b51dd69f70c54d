"""Turning records into the token sequences that a causal model trains on."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from selectivedp.errors import InputError
from selectivedp.records import Record

Example = dict[str, Any]
"""`input_ids` and `labels`, unpadded, as transformers takes them."""

DEFAULT_MAX_LENGTH = 512
_BREAK = "\ufdd0"  # a noncharacter


class Encoder:
    """Encodes a record as a start token, its text and an end token, in chunks of `max_length`.

    Chats go through the tokenizer's chat template if it has one.
    """

    def __init__(self, tokenizer: Any, max_length: int = DEFAULT_MAX_LENGTH) -> None:
        if max_length < 2:
            raise InputError(f"max_length must be at least 2, not {max_length}")
        if tokenizer.eos_token_id is None:
            raise InputError(f"the tokenizer {tokenizer.name_or_path} has no end-of-text token")
        self.tokenizer = tokenizer
        self.max_length = max_length
        self.end_id: int = tokenizer.eos_token_id
        self.start_id: int = (
            self.end_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        )

    def encode(self, records: Sequence[Record]) -> list[list[Example]]:
        """Each record's chunks. They overlap by one token, so every token is a target once."""
        templated = [bool(record.turns and self.tokenizer.chat_template) for record in records]
        plain = iter(
            self.tokenize([r.text for r, t in zip(records, templated, strict=True) if not t])
        )
        return [
            self._chunks(self._chat(record) if chat else [self.start_id, *next(plain), self.end_id])
            for record, chat in zip(records, templated, strict=True)
        ]

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids of texts, in which the name of a special token stays text."""
        if not texts:
            return []
        return self.tokenizer(
            list(texts),
            add_special_tokens=False,
            split_special_tokens=True,
            return_attention_mask=False,
            verbose=False,
        )["input_ids"]

    def check(self, records: Sequence[Record], source: str) -> None:
        """Refuse a chat that the template would refuse in the middle of a run."""
        for number, record in enumerate(records if self.tokenizer.chat_template else (), 1):
            if record.turns:
                self._render(record, f"record {number} of the {source}")

    def _render(self, record: Record, place: str = "a chat") -> str:
        """The chat as the template writes it, with a break inside a message's special tokens."""
        messages = record.messages()
        for message in messages:
            message["content"] = self._special.sub(rf"\g<0>{_BREAK}", message["content"])
        try:
            return self.tokenizer.apply_chat_template(messages, tokenize=False)
        except Exception:  # a template raises what it likes, and may quote the chat
            raise InputError(
                f"the model's chat template refuses {place}; check its roles and their order"
            ) from None

    def _chat(self, record: Record) -> list[int]:
        options = {"add_special_tokens": False, "split_special_tokens": False, "verbose": False}
        parts = self.tokenizer(self._render(record).split(_BREAK), **options)["input_ids"]
        return [token for part in parts for token in part]

    @cached_property
    def _special(self) -> re.Pattern[str]:
        """Matches the first character of a special token."""
        added = self.tokenizer.added_tokens_decoder.values()
        names = {*self.tokenizer.all_special_tokens, *(t.content for t in added if t.special)}
        return re.compile(f"(?={'|'.join(map(re.escape, names))}).", re.DOTALL)

    def _chunks(self, ids: list[int]) -> list[Example]:
        starts = range(0, len(ids) - 1, self.max_length - 1)
        chunks = (ids[start : start + self.max_length] for start in starts)
        return [{"input_ids": chunk, "labels": chunk} for chunk in chunks]
