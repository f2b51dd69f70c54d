"""Turning records into the token sequences that a causal model trains on."""

from collections.abc import Sequence
from typing import Any

from selectivedp.errors import InputError
from selectivedp.records import Record

Example = dict[str, Any]
"""`input_ids` and `labels`, unpadded, as transformers takes them."""

DEFAULT_MAX_LENGTH = 512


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

    def _chat(self, record: Record) -> list[int]:
        try:
            text = self.tokenizer.apply_chat_template(record.messages(), tokenize=False)
        except Exception:  # a template raises what it likes, and may quote the chat
            raise InputError(
                "the model's chat template refuses a chat; check its roles and their order"
            ) from None
        options = {"add_special_tokens": False, "split_special_tokens": False, "verbose": False}
        return self.tokenizer(text, **options)["input_ids"]

    def _chunks(self, ids: list[int]) -> list[Example]:
        starts = range(0, len(ids) - 1, self.max_length - 1)
        chunks = (ids[start : start + self.max_length] for start in starts)
        return [{"input_ids": chunk, "labels": chunk} for chunk in chunks]
