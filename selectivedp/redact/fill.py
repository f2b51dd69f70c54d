"""Replacements that the public model writes, so that they fit the text around them."""

import calendar
import random
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch

from selectivedp.devices import autocast
from selectivedp.encoding import Encoder
from selectivedp.records import Record, Unit
from selectivedp.redact.view import replace_spans

SCREENED = "SECRET"

# Labels whose values suit their sentence. Identifiers do not, and are better left to fakes.
_KINDS = {
    **dict.fromkeys(["ORG", "LOCATION", "NAME", "GPE", "LOC", "FAC", "NORP", "PROPN"], "name"),
    **dict.fromkeys(["EVENT", "PRODUCT", "WORK_OF_ART", "LAW", "LANGUAGE"], "name"),
    **dict.fromkeys(["NUMBER", "CARDINAL", "QUANTITY"], "number"),
    "DATE": "date",
    "WORD": "word",
    SCREENED: "surprise",
}
_SURPRISE = 2.0**-8  # a word that was masked for being unexpected is filled with a less likely one
_LONGEST = 6  # tokens in a fill
_WINDOW = 256
_ROWS = {"cpu": 64, "cuda": 512}


@dataclass
class _Gap:
    kind: str
    spaced: bool
    key: object  # gaps with one key stand for one value
    tokens: list[int] = field(default_factory=list)


class _Draw(NamedTuple):
    """A request for the next token, from `allowed` if given, at quantile `uniform`."""

    uniform: float
    allowed: torch.Tensor | None = None
    ceiling: float = 1.0


_Writer = Generator[tuple[int, _Draw | None], tuple[int, float], None]


class ModelFill:
    """Samples tokens that fit a span's label, until the model draws one that does not.

    It takes units that are already redacted, so it reads only public text, fakes and its fills.
    """

    def __init__(self, model: Any, encoder: Encoder) -> None:
        self._model, self._encoder = model, encoder
        self._window = min(_WINDOW, encoder.max_length)
        size = len(model.get_input_embeddings().weight)
        self._fits = {
            name: torch.tensor(fit + [False] * (size - len(fit)), device=model.device)
            for name, fit in _token_classes(encoder.tokenizer).items()
        }

    def __call__(
        self, units: Sequence[Unit], seed: int, on_row: Callable[[int, int], None]
    ) -> list[Unit]:
        """The units with fills in place. Spans stay only where a fake is the better choice."""
        layouts = [[self._layout(record) for record in unit] for unit in units]
        rows = [
            (window, f"fill {seed} {index} {number}")
            for index, unit in enumerate(layouts)
            for number, window in enumerate(w for items in unit for w in self._windows(items))
        ]
        rows.sort(key=lambda row: len(row[0]))
        step = _ROWS.get(self._model.device.type, 64)
        with torch.no_grad(), autocast(self._model.device):
            for start in range(0, len(rows), step):
                batch = rows[start : start + step]
                self._decode([self._write(items, random.Random(name)) for items, name in batch])
                on_row(start + len(batch), len(rows))
        return [self._filled(*pair) for pair in zip(units, layouts, strict=True)]

    def _layout(self, record: Record) -> list[int | _Gap]:
        """The record as tokens, with a gap for each span to fill."""
        texts, gaps = [""], []
        for piece, label in record.pieces():
            if label not in _KINDS:
                texts[-1] += piece
                continue
            key = object() if label == SCREENED else piece
            gaps.append(_Gap(_KINDS[label], texts[-1].endswith(" "), key))
            texts[-1:] = [texts[-1].removesuffix(" "), ""]
        pairs = zip(self._encoder.tokenize(texts[:-1]), gaps, strict=True)
        return [item for tokens, gap in pairs for item in (*tokens, gap)]

    def _windows(self, items: list[int | _Gap]) -> Iterator[list[int | _Gap]]:
        """Stretches that end in a gap and fit the model, however long their fills turn out."""
        start, end, size = 0, 0, 1
        for index, item in enumerate(items):
            cost = _LONGEST if isinstance(item, _Gap) else 1
            if size + cost > self._window:
                if end > start:
                    yield items[start:end]
                start, size = index, 1
            size += cost
            end = index + 1 if isinstance(item, _Gap) else end
        if end > start:
            yield items[start:end]

    def _write(self, items: list[int | _Gap], rng: random.Random) -> _Writer:
        """Yield each token that the model should read, with a draw if what follows is a fill."""
        unread, written = [self._encoder.start_id], {}
        for item in items:
            if isinstance(item, int):
                unread.append(item)
            elif item.key in written:
                unread += written[item.key]
            else:
                for token in unread[:-1]:
                    yield token, None
                written[item.key] = item.tokens
                yield from self._fill(item, unread[-1], rng)
                unread = item.tokens[-1:] if len(item.tokens) == _LONGEST else []

    def _fill(self, gap: _Gap, previous: int, rng: random.Random) -> _Writer:
        raise NotImplementedError
