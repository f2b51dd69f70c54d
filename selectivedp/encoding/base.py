"""What all encoders share."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any

from selectivedp.engine.batching import IGNORED
from selectivedp.errors import InputError
from selectivedp.records import Record

DEFAULT_MAX_LENGTH = 512

Example = dict[str, Any]
"""`input_ids` and `labels`, unpadded, as transformers takes them."""

Ranges = Sequence[tuple[int, int]]
"""Sorted, disjoint stretches of a record's text. Its end token stands at `len(text)`."""

Targets = Callable[[Record], Ranges]


class BaseEncoder(ABC):
    """Encodes records with a public tokenizer, at most `max_length` tokens to a sequence."""

    def __init__(self, tokenizer: Any, max_length: int = DEFAULT_MAX_LENGTH) -> None:
        if max_length < 2:
            raise InputError(f"max_length must be at least 2, not {max_length}")
        self.tokenizer, self.max_length = tokenizer, max_length

    @abstractmethod
    def encode(self, records: Sequence[Record]) -> list[list[Example]]:
        """Each record's examples."""

    @abstractmethod
    def check(self, records: Iterable[Record], source: str) -> str | None:
        """Refuse what would fail in the middle of a run; return what the user should be told."""

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids of texts, with no special token added."""
        return self._tokenized(list(texts))["input_ids"] if texts else []

    def _tokenized(self, *texts: Any, **options: Any) -> Any:
        """The name of a special token in a text stays text."""
        defaults = {"add_special_tokens": False, "split_special_tokens": True}
        return self.tokenizer(
            *texts, return_attention_mask=False, verbose=False, **(defaults | options)
        )


def labelled(ids: Sequence[int], offsets: Ranges, ranges: Ranges) -> list[int]:
    """`ids`, with IGNORED in place of each token that touches no range."""
    ends = [end for _, end in ranges]

    def touches(start: int, end: int) -> bool:
        index = bisect_right(ends, start)
        return index < len(ranges) and ranges[index][0] < max(end, start + 1)

    return [token if touches(*at) else IGNORED for token, at in zip(ids, offsets, strict=True)]


def common_prefix(sequences: Sequence[Any]) -> list[Any]:
    """The prefix of all: that of the first and the last in sorted order."""
    pairs = zip(min(sequences), max(sequences), strict=False)
    return [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
