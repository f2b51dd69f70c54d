"""Saving a model or its adapter, and checking that what was saved is what was trained."""

import copy
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion

from selectivedp.engine.forward import blocks_of
from selectivedp.errors import InputError, SelectiveDPError, UnsupportedModelError
from selectivedp.models.adapter_folder import WEIGHTS, write_adapter
from selectivedp.models.adapters import base_of
from selectivedp.models.merging import (
    adapts_shared_weights,
    is_plain,
    merged_config,
    merged_copy,
    merged_weights,
)
from selectivedp.models.precision import TRAINING_DTYPE, is_quantised
from selectivedp.models.pretrained import from_pretrained, quiet_transformers
from selectivedp.models.recurrent import RecurrentLM
from selectivedp.models.same_outputs import check_same_outputs
from selectivedp.models.weights import sharing_copy, trainable_weights

_FILE_BYTES = 400_000_000  # of merged weights, which are held until they are written


def plain_model(model: Any) -> Any:
    """The model as transformers alone can load it: with any adapter merged, in a copy on the CPU.

    Raises if the copy's outputs are not the model's.
    """
    if is_plain(model):
        return model
    if is_quantised(model):
        raise InputError("an adapter cannot be merged into quantised weights")
    merged = merged_copy(model)
    check_same_outputs(model, merged, "with its adapter merged, the model")
    return merged


def save_model(
    model: Any, tokenizer: Any, folder: Path, dtype: torch.dtype = TRAINING_DTYPE
) -> None:
    """Write a plain model and its tokenizer, load the model again, and compare their outputs.

    An adapter is merged into weights of `dtype`, with no copy of the whole model in memory.
    """
    with _writing():
        if is_plain(model):
            model.save_pretrained(folder)
        else:
            _write_merged(model, folder, dtype)
        tokenizer.save_pretrained(folder)
    with tempfile.TemporaryDirectory(".tmp", ".", folder) as scratch:
        loaded = _loaded_like(model, folder, scratch)
        _round_buffers_like(base_of(model), loaded)
        check_same_outputs(model, loaded, "loaded again, the saved model")


def save_adapter(model: Any, tokenizer: Any, folder: Path) -> None:
    """Write a model's adapter, load it onto the same base model, and compare their outputs."""
    import peft

    with _writing():
        write_adapter(model, folder)
        tokenizer.save_pretrained(folder)
    loaded = _with_changed_weights(model)
    peft.set_peft_model_state_dict(loaded, load_file(folder / WEIGHTS), model.active_adapter)
    check_same_outputs(model, loaded, "loaded again, the saved adapter")


def check_savable(model: Any, tokenizer: Any) -> None:
    """Refuse, before any training, an adapter on tied weights that cannot be stored apart."""
    if not adapts_shared_weights(model) or is_quantised(model):
        return
    try:
        with tempfile.TemporaryDirectory() as folder:
            save_model(_with_changed_weights(model), tokenizer, Path(folder))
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


@contextmanager
def _writing() -> Iterator[None]:
    try:
        with quiet_transformers():
            yield
    except Exception as error:
        # This is how the two libraries that are written in Rust report a full disk.
        if isinstance(error, SafetensorError) or type(error) is Exception:
            raise OSError(f"cannot write the model: {error}") from None
        raise


def _write_merged(model: Any, folder: Path, dtype: torch.dtype) -> None:
    base, size = base_of(model), 0
    files: dict[str, str] = {}
    merged_config(model, dtype).save_pretrained(folder)
    if base.can_generate():
        base.generation_config.save_pretrained(folder)
    for number, weights in enumerate(_in_files(merged_weights(model, dtype)), 1):
        name, stored = f"model-{number:05d}.safetensors", revert_weight_conversion(base, weights)
        save_file(
            {key: each.contiguous() for key, each in stored.items()},
            folder / name,
            {"format": "pt"},
        )
        files |= dict.fromkeys(stored, name)
        size += sum(each.nbytes for each in stored.values())
        weights.clear()
        stored.clear()
    if number == 1:
        (folder / name).rename(folder / "model.safetensors")
    else:
        index = {"metadata": {"total_size": size}, "weight_map": files}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))


def _in_files(weights: Iterable[tuple[str, Tensor]]) -> Iterator[dict[str, Tensor]]:
    held: dict[str, Tensor] = {}
    size = 0
    for name, weight in weights:
        if held and size + weight.nbytes > _FILE_BYTES:
            yield held
            held, size = {}, 0
        held[name] = weight
        size += weight.nbytes
    yield held


def _with_changed_weights(model: Any) -> Any:
    """A copy that shares the frozen weights, and has other values in all the rest."""
    other = sharing_copy(model, trainable_weights(model).values())
    stream = torch.Generator().manual_seed(0)
    for weight in trainable_weights(other).values():
        weight.data += 0.1 * torch.randn(weight.shape, generator=stream).to(weight)
    return other


def _loaded_like(model: Any, folder: Path, scratch: str) -> Any:
    if isinstance(model, RecurrentLM):
        network = copy.deepcopy(model.network) if model.config.cell is None else None
        return RecurrentLM.from_pretrained(folder, network)
    base = base_of(model)
    options: dict[str, Any] = {"dtype": "auto"}
    if not is_plain(model) and not (folder / "model.safetensors").exists():
        options |= {"device_map": dict(_blocks_on_disk(base)), "offload_folder": scratch}
    return from_pretrained(type(base), folder, "model", **options)


def _round_buffers_like(trained: Any, loaded: Any) -> None:
    """Constants that are not saved, such as RoPE's, stay rounded in a model that was once half."""
    own = dict(trained.named_buffers())
    for name, buffer in loaded.named_buffers():
        if name in own and buffer.is_floating_point() and buffer.shape == own[name].shape:
            values = own[name].to(buffer)
            if not buffer.is_meta and torch.allclose(values, buffer, rtol=2**-7, atol=1e-7):
                buffer.copy_(values)


def _blocks_on_disk(module: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """A `device_map` under which each block is read from disk when it is needed."""
    own = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
    yield from ((prefix + name, "cpu") for name, _ in own)
    for name, child in module.named_children():
        blocks = blocks_of(child)
        if blocks and child not in blocks:
            yield from _blocks_on_disk(child, f"{prefix}{name}.")
        else:
            yield prefix + name, "disk" if blocks else "cpu"
