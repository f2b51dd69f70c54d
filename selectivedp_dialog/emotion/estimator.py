"""Valence and arousal of a text."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from selectivedp import InputError
from selectivedp.records import Source, read_table
from selectivedp_dialog.pipeline.encoders import SMALL_ENCODER, public_embedder

# By their corner of the plane: valence, then arousal.
_FEELINGS = {
    (1, 1): "thrilled excited delighted overjoyed amazed proud",
    (1, -1): "calm content relaxed peaceful comfortable grateful",
    (-1, 1): "furious terrified disgusted panicked outraged desperate",
    (-1, -1): "sad bored tired lonely gloomy disappointed",
}
_FRAMES = ("I am so {}", "It left everyone {}", "{}", "She said that she felt {}")
_PLAIN = ("It is on the table.", "The meeting is at noon.", "We took the bus.", "I see.", "Which?")


@dataclass(frozen=True)
class Emotions:
    """A linear map from a sentence's embedding to valence and arousal, each from -1 to 1."""

    weights: Tensor

    @classmethod
    def default(cls) -> "Emotions":
        """Fitted to a few feeling words, so that it needs no data."""
        rows = [
            (frame.format(word) + (".", "!")[corner[1] > 0], corner)
            for corner, words in _FEELINGS.items()
            for word in words.split()
            for frame in _FRAMES
        ]
        rows += [(text, (0, 0)) for text in _PLAIN * 4]
        return cls._fitted(
            [text for text, _ in rows], torch.tensor([each for _, each in rows]) * 0.8
        )

    @classmethod
    def fit(cls, rated: Source) -> "Emotions":
        """Fit the map to people's ratings. It has no noise, so they must be public.

        Args:
            rated: Rows of `text`, `V` and `A`, from 1 to 5, as in EmoBank.
        """
        texts, values = [], []
        for row in read_table(rated, "text"):
            pair = [row.number("V"), row.number("A")]
            if not all(value and 1 <= value <= 5 for value in pair):
                raise InputError(f"{row.place}: V and A must be from 1 to 5")
            texts.append(row.text("text"))
            values.append(pair)
        return cls._fitted(texts, (torch.tensor(values) - 3) / 2)

    @classmethod
    def _fitted(cls, texts: Sequence[str], values: Tensor) -> "Emotions":
        inputs = _with_one(public_embedder(SMALL_ENCODER)(texts))
        gram = inputs.T @ inputs + torch.eye(inputs.shape[1])
        return cls(torch.linalg.solve(gram, inputs.T @ values.float()).contiguous())

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """(texts, 2): valence and arousal."""
        return self.of_embeddings(public_embedder(SMALL_ENCODER)(texts))

    def of_embeddings(self, vectors: Tensor) -> Tensor:
        return (_with_one(vectors) @ self.weights).clamp(-1, 1)


def _with_one(vectors: Tensor) -> Tensor:
    return torch.nn.functional.pad(vectors, (0, 1), value=1)
