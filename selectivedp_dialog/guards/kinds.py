"""Telling kinds of text apart by meaning, from the labelled examples in `examples/`."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

import torch
from torch import Tensor
from torch.nn.functional import normalize

from selectivedp_dialog.pipeline.encoders import (
    NLI_MODEL,
    SMALL_ENCODER,
    public_classifier,
    public_embedder,
)
from selectivedp_dialog.text import words

_NLI_LAYER = 4
_RIDGE = 0.1


class Kinds:
    """Kernel ridge regression on sentence vectors, with an output for each kind.

    A text scores about 1 for a kind whose examples it resembles, and about 0 for the others.
    Its vector joins its embedding, which holds its topic, to the NLI model's hidden states, which
    hold more of who does what.
    """

    def __init__(self, examples: Mapping[str, Sequence[str]]) -> None:
        self._names = list(examples)
        topics, states = _encoded([text for texts in examples.values() for text in texts])
        self._centre = states.mean(0)
        self._examples = self._joined(topics, states)
        counts = torch.tensor([len(texts) for texts in examples.values()])
        targets = torch.eye(len(counts)).repeat_interleave(counts, dim=0)
        kernel = self._kernel(self._examples) + _RIDGE * torch.eye(len(targets))
        self._weights = torch.linalg.solve(kernel, targets)

    def scores(self, texts: Sequence[str]) -> list[dict[str, float]]:
        """For each text, its score for each kind."""
        rows = self._kernel(self._joined(*_encoded(texts))) @ self._weights
        return [dict(zip(self._names, row, strict=True)) for row in rows.tolist()]

    def _joined(self, topics: Tensor, states: Tensor) -> Tensor:
        return torch.cat([topics, normalize(states - self._centre)], dim=1)

    def _kernel(self, vectors: Tensor) -> Tensor:
        """Gaussian: half the squared distance is 2 less the product, as each half has length 1."""
        return torch.exp(vectors @ self._examples.T - 2)


@cache
def kinds(name: str) -> Kinds:
    """The classifier of `examples/NAME.toml`, which is fitted once in a process."""
    source = files("selectivedp_dialog.guards") / "examples" / f"{name}.toml"
    examples = tomllib.loads(source.read_text(encoding="utf-8"))
    return Kinds({kind: lines.splitlines() for kind, lines in examples.items()})


def _encoded(texts: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Embeddings and hidden states. Case and punctuation, which people use freely, are left out."""
    bare = [" ".join(words(text)) for text in texts]
    topics = public_embedder(SMALL_ENCODER)(bare)
    return topics, public_classifier(NLI_MODEL).states(bare, _NLI_LAYER)
