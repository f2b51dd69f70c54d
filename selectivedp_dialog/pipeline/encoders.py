"""Small encoder models, run on many short texts at once."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoModelForSequenceClassification

from selectivedp.files import StrPath
from selectivedp.models import (
    autocast,
    for_inference,
    load_model,
    max_length_of,
    quiet_transformers,
)

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
NLI_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
MAX_LENGTH = 96
# How the core trains a classifier of pairs. Fills would cost more than they give.
PAIRS: dict[str, Any] = {
    "task": "classification",
    "pair_column": "pair",
    "max_length": MAX_LENGTH,
    "replacement": "fakes",
}
_BATCH = 32


class _Encoder:
    _auto_class: Any

    def __init__(self, model: StrPath | torch.nn.Module, tokenizer: Any = None) -> None:
        self.model, self.tokenizer = load_model(model, tokenizer, self._auto_class)
        self.max_length = min(MAX_LENGTH, max_length_of(self.model))

    def save(self, folder: Path) -> None:
        with quiet_transformers():
            self.model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)

    @cached_property
    def fast(self) -> Any:
        return for_inference(self.model)

    def _each(
        self, result: Callable[[Any, Tensor], Tensor], *columns: Sequence[str], **options: Any
    ) -> list[Tensor]:
        """For each row of texts, `result(output, attention mask)`. Like lengths share a batch."""
        rows = list(zip(*columns, strict=True))
        order = sorted(range(len(rows)), key=lambda index: sum(map(len, rows[index])))
        found: dict[int, Tensor] = {}
        for start in range(0, len(rows), _BATCH):
            batch = order[start : start + _BATCH]
            inputs = self.tokenizer(
                *([column[index] for index in batch] for column in columns),
                padding=True,
                truncation=True,
                max_length=self.max_length,
                split_special_tokens=True,
                return_tensors="pt",
            ).to(self.fast.device)
            with torch.no_grad(), autocast(self.fast.device):
                values = result(self.fast(**inputs, **options), inputs["attention_mask"])
            found |= zip(batch, values.float().cpu(), strict=True)
        return [found[index] for index in range(len(rows))]


class Classifier(_Encoder):
    """A sequence classifier of texts or of pairs."""

    _auto_class = AutoModelForSequenceClassification

    @property
    def labels(self) -> list[str]:
        return [name for _, name in sorted(self.model.config.id2label.items())]

    def logits(self, *columns: Sequence[str]) -> Tensor:
        found = self._each(lambda output, _: output.logits, *columns)
        return torch.stack(found) if found else torch.empty(0, len(self.labels))

    def log_chances(self, label: str, *columns: Sequence[str]) -> list[float]:
        return self.logits(*columns).log_softmax(-1)[:, self.labels.index(label)].tolist()

    def states(self, texts: Sequence[str], layer: int) -> Tensor:
        """A row for each text: the mean of its tokens' hidden states after this layer."""

        def mean(output: Any, mask: Tensor) -> Tensor:
            return (output.hidden_states[layer] * mask[..., None]).sum(1) / mask.sum(1)[:, None]

        found = self._each(mean, texts, output_hidden_states=True)
        return torch.stack(found) if found else torch.empty(0, self.model.config.hidden_size)


class Embedder(_Encoder):
    """Vectors of length 1, whose products are cosines."""

    _auto_class = AutoModel

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """A row for each text: the mean of its tokens'."""
        found = self._each(
            lambda out, mask: (out.last_hidden_state * mask[..., None]).sum(1), texts
        )
        return (
            normalize(torch.stack(found))
            if found
            else torch.empty(0, self.model.config.hidden_size)
        )

    def tokens(self, texts: Sequence[str]) -> list[Tensor]:
        """For each text, a row for each of its tokens but the first and last, which are marks."""
        found = self._each(lambda out, mask: out.last_hidden_state * mask[..., None], texts)
        return [normalize(rows[rows.any(1)][1:-1]) for rows in found]


@cache
def public_classifier(name: str) -> Classifier:
    """One copy for all parts."""
    return Classifier(name)


@cache
def public_embedder(name: str) -> Embedder:
    return Embedder(name)
