"""The token sequences that a causal model trains on."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

from selectivedp.encoding.base import (
    DEFAULT_MAX_LENGTH,
    IGNORED,
    BaseEncoder,
    Example,
    Ranges,
    Targets,
    labelled,
)
from selectivedp.encoding.template import Template
from selectivedp.errors import InputError
from selectivedp.records import Record
from selectivedp.records.roles import ASSISTANT
from selectivedp.records.turns import by_message


class Encoder(BaseEncoder):
    """Encodes a record as a start token, its text and an end token, in chunks of `max_length`.

    Chats go through the tokenizer's chat template, if it has one and `templates` is on. A text
    that it has rendered already keeps its special tokens. With `targets`, only the tokens that
    touch the ranges which it gives for a record have loss. `excerpts` is for records that were cut
    out of longer ones, to be encoded as they were within those.
    """

    def __init__(
        self,
        tokenizer: Any,
        max_length: int = DEFAULT_MAX_LENGTH,
        *,
        targets: Targets | None = None,
        templates: bool = True,
        excerpts: bool = False,
    ) -> None:
        super().__init__(tokenizer, max_length)
        if tokenizer.eos_token_id is None:
            raise InputError(f"the tokenizer {tokenizer.name_or_path} has no end-of-text token")
        self.end_id: int = tokenizer.eos_token_id
        self.start_id: int = (
            self.end_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        )
        self._targets = targets and self._locatable(targets)
        has_template = templates and tokenizer.chat_template
        self._template = Template(tokenizer, excerpts) if has_template else None

    @property
    def has_template(self) -> bool:
        return self._template is not None

    def scoring(self, targets: Targets | None) -> "Encoder":
        """This encoder, with loss on other `targets`, or with None on every token."""
        other = copy.copy(self)
        other._targets = targets and self._locatable(targets)
        return other

    def stop_tokens(self) -> list[int]:
        """The tokens that a trained model writes at the end of a text, and of a reply."""
        return [self.end_id, *(self._template.end_of_turn() if self._template else ())]

    def _locatable(self, targets: Targets) -> Targets:
        if not getattr(self.tokenizer, "is_fast", False):
            raise InputError(
                f"{type(self.tokenizer).__name__} cannot say where each token stands, which is "
                "needed to learn only replies or secrets; use a fast tokenizer, or the task causal"
            )
        return targets

    def encode(self, records: Sequence[Record]) -> list[list[Example]]:
        chosen = [self._targets(record) if self._targets else None for record in records]
        is_chat = [bool(self._template and self._template.takes(record)) for record in records]
        texts = [record.text for record, chat in zip(records, is_chat, strict=True) if not chat]
        found = self._tokenized(texts) if texts else None
        encoded, index = [], 0
        for record, ranges, chat in zip(records, chosen, is_chat, strict=True):
            if chat and self._template:
                ids, labels = self._template.encode(record, ranges)
            else:
                assert found is not None
                labels = ids = [self.start_id, *found["input_ids"][index], self.end_id]
                if ranges is not None:
                    offsets = [*found.encodings[index].offsets, (len(record.text),) * 2]
                    labels = [IGNORED, *labelled(ids[1:], offsets, ranges)]
                index += 1
            encoded.append(self.chunks(ids, labels))
        return encoded

    def chunks(self, ids: list[int], labels: list[int]) -> list[Example]:
        """Chunks overlap by one token, so every token is a target once."""
        size = self.max_length
        return [
            {"input_ids": ids[start : start + size], "labels": labels[start : start + size]}
            for start in range(0, len(ids) - 1, size - 1)
        ]

    def check(self, records: Iterable[Record], source: str) -> str | None:
        of_replies = self._targets is replies
        total = silent = cut = 0
        for total, record in enumerate(records if self._template or of_replies else (), 1):
            if record.turns and self._template:
                place = f"record {total} of the {source}"
                cut += self._template.check(record, place, locates=of_replies)
            # Which replies are `learned` may follow from protected ratings, so it is not counted.
            silent += of_replies and not any(turn.is_reply for turn in record.turns)
        if silent and silent == total:
            raise InputError(
                f"the {source} has no message with the role {ASSISTANT!r} to learn from"
            )
        notices = {
            f"{silent:,} records of the {source} have no reply to learn.": silent,
            f"In {cut:,} chats of the {source}, the model's template leaves out some text, such "
            "as the reasoning of earlier replies, so that is not learned.": cut,
        }
        return " ".join(notice for notice, count in notices.items() if count) or None


def replies(record: Record) -> Ranges:
    """The assistant's messages, each with its reasoning, its calls and the token that ends it."""
    groups = by_message(record.turns)
    return [(g[0].start, g[-1].end + 1) for g in groups if g[0].is_reply and g[0].learned]
