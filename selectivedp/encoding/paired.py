"""Examples that are one sequence each: a text or pair with its class, or a source and target."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from selectivedp.encoding.base import BaseEncoder, Example
from selectivedp.errors import InputError
from selectivedp.records import Record


class _Truncating(BaseEncoder):
    """Such an example cannot be chunked, so a long text loses its end."""

    def _whole(self, *texts: Any, **options: Any) -> Any:
        limit = {"truncation": True, "max_length": self.max_length}
        return self._tokenized(*texts, add_special_tokens=True, **limit, **options)

    def _notice(self) -> str:
        """With no count, which would depend on the lengths of secrets."""
        return f"Any text over max_length, {self.max_length} tokens, loses its end."


class ClassEncoder(_Truncating):
    """Encodes a text, or a `pair` of them, with the number that `classes` gives its label."""

    def __init__(
        self, tokenizer: Any, max_length: int, classes: Mapping[str, int], pair: bool
    ) -> None:
        super().__init__(tokenizer, max_length)
        self._classes, self._pair = classes, pair
        # GPT-2's tokenizer adds nothing, so a pair would run together and a text could be empty.
        bare = not tokenizer.num_special_tokens_to_add(pair=True)
        self._separator = "\n" if bare else ""

    def encode(self, records: Sequence[Record]) -> list[list[Example]]:
        if not records:
            return []
        found = self._whole(*map(list, zip(*map(self._texts, records), strict=True)))
        names = [name for name in ("input_ids", "token_type_ids") if name in found]
        return [
            [{name: found[name][index] for name in names} | {"labels": self._class(record)}]
            for index, record in enumerate(records)
        ]

    def check(self, records: Iterable[Record], source: str) -> str | None:
        for number, record in enumerate(records, 1):
            if record.label not in self._classes:
                raise InputError(
                    f"record {number} of the {source} has a label that is not one of the "
                    f"model's {len(set(self._classes.values()))} classes"
                )
            self._texts(record)
        return self._notice()

    def _class(self, record: Record) -> int:
        return self._classes[str(record.label)]

    def _texts(self, record: Record) -> list[str]:
        texts = _contents(record) if self._pair else [record.text]
        return [text + self._separator for text in texts]


class Seq2SeqEncoder(_Truncating):
    """Encodes a record's two turns as what the encoder reads and what the decoder writes."""

    def encode(self, records: Sequence[Record]) -> list[list[Example]]:
        if not records:
            return []
        sources, outputs = map(list, zip(*map(_contents, records), strict=True))
        inputs, labels = self._whole(sources), self._whole(text_target=outputs)
        pairs = zip(inputs["input_ids"], labels["input_ids"], strict=True)
        return [[{"input_ids": source, "labels": target}] for source, target in pairs]

    def check(self, records: Iterable[Record], source: str) -> str | None:
        for record in records:
            _contents(record)
        return self._notice()


def _contents(record: Record) -> list[str]:
    if len(record.turns) != 2:
        raise InputError("a record of this task needs two texts")
    return [message["content"] for message in record.messages()]
