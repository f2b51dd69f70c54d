"""Saving a model, and checking on made-up tokens that what was saved is what was trained."""

import copy
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor

from selectivedp.engine.calls import caller_for
from selectivedp.errors import InputError, SelectiveDPError, UnsupportedModelError
from selectivedp.models.adapters import adapts_shared_weights, base_of, has_adapter, merge
from selectivedp.models.loading import from_pretrained, quiet_transformers
from selectivedp.models.recurrent import RecurrentLM
from selectivedp.models.weights import cpu_copy

_ROWS, _TOKENS = 4, 8
_TOLERANCE = 0.01  # in a log probability
_ROUNDING_BETWEEN_DEVICES = 2e-3  # of the largest logit


def plain_model(model: Any) -> Any:
    """The model as transformers alone can load it: with any adapter merged, in a copy on the CPU.

    Raises if the copy's outputs are not the model's.
    """
    if not has_adapter(model):
        return model
    merged = merge(model)
    _check_same(model, merged, "with its adapter merged, the model")
    return merged


def save_model(model: Any, tokenizer: Any, folder: Path) -> None:
    """Write a plain model and its tokenizer, load the model again, and compare their outputs."""
    try:
        with quiet_transformers():
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
    except Exception as error:
        # This is how the two libraries that are written in Rust report a full disk.
        if isinstance(error, SafetensorError) or type(error) is Exception:
            raise OSError(f"cannot write the model: {error}") from None
        raise
    _check_same(model, _loaded_like(model, folder), "loaded again, the saved model")


def check_savable(model: Any, tokenizer: Any) -> None:
    """Refuse, before any training, an adapter on tied weights that cannot be stored apart."""
    if not (has_adapter(model) and adapts_shared_weights(model)):
        return
    trial, stream = cpu_copy(model), torch.Generator().manual_seed(0)
    for weight in trial.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn(weight.shape, generator=stream)
    try:
        with tempfile.TemporaryDirectory() as folder:
            save_model(plain_model(trial), tokenizer, Path(folder))
    except (SelectiveDPError, RuntimeError):
        raise UnsupportedModelError(
            f"{type(base_of(model)).__name__} cannot be saved with an adapter on its tied "
            "embeddings or output layer; leave them out of the adapter"
        ) from None


def stop_at(model: Any, tokens: Iterable[int]) -> None:
    """Have `generate` stop at these tokens too."""
    config = getattr(base_of(model), "generation_config", None)
    if config is None:
        return
    known = config.eos_token_id
    known = [known] if isinstance(known, int) else list(known or ())
    stops = list(dict.fromkeys([*known, *tokens]))
    if stops != known:
        config.eos_token_id = stops if len(stops) > 1 else stops[0]


def _loaded_like(model: Any, folder: Path) -> Any:
    if not isinstance(model, RecurrentLM):
        return from_pretrained(type(model), folder, "model", dtype=model.dtype)
    if model.config.cell is not None:
        return RecurrentLM.from_pretrained(folder)
    return RecurrentLM.from_pretrained(folder, copy.deepcopy(model.network))


def _check_same(trained: Any, other: Any, what: str) -> None:
    expected, found = _logits(trained), _logits(other)
    tolerance = _TOLERANCE
    if trained.device != other.device:
        tolerance += _ROUNDING_BETWEEN_DEVICES * float(expected.nan_to_num(0, 0, 0).abs().max())
    is_same = expected.shape == found.shape and torch.allclose(
        expected.log_softmax(-1), found.log_softmax(-1), rtol=1e-4, atol=tolerance
    )
    if not is_same:
        raise InputError(f"{what} gives other outputs than the trained one, so it was not saved")


@torch.no_grad()
def _logits(model: Any) -> Tensor:
    """For tokens from all over the vocabulary, whose last are those that a user has added."""
    call = caller_for(model.eval())
    last = len(model.get_input_embeddings().weight) - 1
    ids = torch.linspace(0, last, _ROWS * _TOKENS).long().view(_TOKENS, _ROWS).T
    logits, _ = call([call.made_up(row) for row in ids.tolist()], None)
    return logits.to("cpu", torch.float64)
