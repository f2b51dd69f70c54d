"""Calling each kind of stock model on rows, which are padded on the right."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from selectivedp.engine.batching import IGNORED, Row
from selectivedp.engine.forward import attention_kernels, swapped
from selectivedp.errors import InputError, UnsupportedModelError

Examples = Sequence[Mapping[str, Any]]


class Causal:
    """A language model: each token predicts the next, and none attends to the padding after it."""

    masks_padding = False

    def __init__(self, model: Any) -> None:
        self.model = model
        self.device = next(model.parameters()).device
        self._accepted = set(inspect.signature(model.forward).parameters)
        self._longest = fixed_rotary_length(model)

    def rows(self, examples: Examples) -> list[Row]:
        """The examples that have something to predict, longest first."""
        rows = (row for row in map(self._row, examples) if any(t != IGNORED for t in row.targets))
        return sorted(rows, key=lambda row: -row.size)

    def __call__(self, rows: Sequence[Row], dtype: torch.dtype | None) -> tuple[Tensor, Tensor]:
        """Logits (rows, time, classes) and targets (rows, time)."""
        width = max(len(row.inputs) for row in rows)
        if self._longest and width > self._longest:
            raise UnsupportedModelError(
                f"past {self._longest} tokens, one example changes the positions of all in this "
                "model's batch; use shorter examples"
            )
        targets = self._padded([row.targets for row in rows], IGNORED, self._time(rows))
        with (
            torch.autocast(self.device.type, torch.bfloat16, enabled=dtype is not None),
            attention_kernels(self.device, dtype, width),
        ):
            return self._logits(rows, targets), targets

    def made_up(self, ids: list[int]) -> Row:
        """A row of these tokens, for probing."""
        return Row(ids, ids, len(ids))

    def _row(self, example: Mapping[str, Any]) -> Row:
        ids, labels = example["input_ids"], example["labels"]
        if isinstance(labels, Integral) or len(labels) != len(ids):
            raise InputError("a causal model's example needs one label for each of its input_ids")
        end = len(ids) - 1
        while end > 0 and labels[end] == IGNORED:  # what follows the last label is never read
            end -= 1
        return Row(ids[:end], labels[1 : end + 1], end, state=example.get("state"))

    def _time(self, rows: Sequence[Row]) -> int:
        return max(len(row.inputs) for row in rows)

    def _logits(self, rows: Sequence[Row], targets: Tensor) -> Tensor:
        ids = self._inputs(rows)
        return self._run(ids, attention_mask=torch.ones_like(ids))

    def _run(self, ids: Tensor, **inputs: Any) -> Tensor:
        """A transformers model, or any module from token ids to logits."""
        if hasattr(self.model, "save_pretrained"):
            output = self.model(input_ids=ids, use_cache=False, **inputs)
        else:
            output = self.model(ids, **{k: v for k, v in inputs.items() if k in self._accepted})
        return logits_in(output, self.model)

    def _inputs(self, rows: Sequence[Row]) -> Tensor:
        """Padded with a token of the row's own, so that no other can make it non-finite."""
        ids = self._padded([row.inputs for row in rows], -1)
        return ids.where(ids >= 0, ids[:, :1])

    def _mask(self, rows: Sequence[Row]) -> Tensor:
        return self._padded([[1] * len(row.inputs) for row in rows], 0)

    def _padded(self, lists: Sequence[Sequence[int]], value: int, width: int = 0) -> Tensor:
        array = np.full((len(lists), max(width, *map(len, lists))), value, np.int64)
        for line, values in zip(array, lists, strict=True):
            line[: len(values)] = values
        return torch.from_numpy(array).to(self.device, non_blocking=True)


class Seq2Seq(Causal):
    """An encoder reads `input_ids`, and a decoder writes `labels`."""

    masks_padding = True

    def made_up(self, ids: list[int]) -> Row:
        return Row(ids, ids[1:], 2 * len(ids))

    def _row(self, example: Mapping[str, Any]) -> Row:
        ids, labels = example["input_ids"], example["labels"]
        if isinstance(labels, Integral) or not len(ids):
            raise InputError("a sequence-to-sequence example needs input_ids and a list of labels")
        return Row(ids, labels, len(ids) + len(labels))

    def _time(self, rows: Sequence[Row]) -> int:
        return 0

    def _logits(self, rows: Sequence[Row], targets: Tensor) -> Tensor:
        if hasattr(self.model, "prepare_decoder_input_ids_from_labels"):
            shifted = self.model.prepare_decoder_input_ids_from_labels(labels=targets)
        else:  # as Blenderbot and M2M100 shift inside their forward
            shifted = targets.masked_fill(targets == IGNORED, self.model.config.pad_token_id)
            shifted = shifted.roll(1, 1)
            shifted[:, 0] = self.model.config.decoder_start_token_id
        mask = self._mask(rows)
        return self._run(self._inputs(rows), attention_mask=mask, decoder_input_ids=shifted)


class Classifier(Causal):
    """One class for a whole example."""

    masks_padding = True

    def made_up(self, ids: list[int]) -> Row:
        config: Any = getattr(self.model, "config", None)
        if getattr(config, "is_encoder_decoder", False):  # it classifies at the end token
            ids = [*(token + (token == config.eos_token_id) for token in ids), config.eos_token_id]
        return Row(ids, [0], len(ids))

    def _row(self, example: Mapping[str, Any]) -> Row:
        ids, label = example["input_ids"], example["labels"]
        if not isinstance(label, Integral) or not len(ids):
            raise InputError("a classifier's example needs input_ids and one whole-number label")
        return Row(ids, [int(label)], len(ids), example.get("token_type_ids", ()))

    def _time(self, rows: Sequence[Row]) -> int:
        return 1

    def _logits(self, rows: Sequence[Row], targets: Tensor) -> Tensor:
        inputs, config = {"attention_mask": self._mask(rows)}, getattr(self.model, "config", None)
        if any(row.types for row in rows):
            width = inputs["attention_mask"].shape[1]
            inputs["token_type_ids"] = self._padded([row.types for row in rows], 0, width)
        with ExitStack() as stack:
            pad = getattr(config, "pad_token_id", 0)
            if pad is None:  # a decoder classifies at the last token that is not padding
                pad = min(set(range(len(rows) + 1)) - {row.inputs[-1] for row in rows})
                stack.enter_context(swapped(config, "pad_token_id", pad))
            return self._run(self._padded([row.inputs for row in rows], pad), **inputs)[:, None]


def caller_for(model: Any) -> Causal:
    """The way to call this model, by what it returns."""
    if getattr(getattr(model, "config", None), "is_encoder_decoder", False):
        return (Classifier if model.get_output_embeddings() is None else Seq2Seq)(model)
    causal = Causal(model)
    with torch.no_grad():
        logits, _ = causal([causal.made_up([1, 0, 1])], None)
    if logits.shape[:-1] == (1, 3):
        return causal
    if logits.shape[:-1] == (1,) and logits.shape[-1] > 1:
        return Classifier(model)
    raise UnsupportedModelError(
        f"{type(model).__name__} cannot be trained privately: for token ids (batch, time), it must "
        "give logits (batch, time, vocabulary) or (batch, classes), with two classes or more"
    )


def fixed_rotary_length(model: Any) -> int | None:
    """The length past which LongRoPE or dynamic RoPE rescales a whole batch; else None."""
    config = getattr(model, "config", None)
    rope = getattr(config, "rope_parameters", None) or {}
    limits = {
        "longrope": lambda own: own["original_max_position_embeddings"],
        "dynamic": lambda own: getattr(config, "max_position_embeddings", None),
    }
    kinds = [own for own in (rope, *rope.values()) if isinstance(own, Mapping)]  # by layer type
    found = [limits[own["rope_type"]](own) for own in kinds if own.get("rope_type") in limits]
    return min(filter(None, found), default=None)


def logits_in(output: Any, model: Any) -> Tensor:
    """The logits, which a module may return alone, by name or before its state."""
    logits = output[0] if isinstance(output, tuple) else getattr(output, "logits", output)
    if not isinstance(logits, Tensor):
        name = type(model).__name__
        raise UnsupportedModelError(f"{name} cannot be trained privately: it gives no logits")
    return logits
