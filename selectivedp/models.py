"""Loading a language model and its tokenizer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

from selectivedp.encoding import DEFAULT_MAX_LENGTH
from selectivedp.errors import InputError, UnsupportedModelError
from selectivedp.files import StrPath


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide transformers' progress bars and load reports, which would bury our one-line errors."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_model(model: StrPath | torch.nn.Module, tokenizer: Any = None) -> tuple[Any, Any]:
    """A causal model and its tokenizer, each from a hub name, a folder or an object.

    Weights load in float32, since small updates vanish in half precision.
    """
    loaded: Any = model
    if not isinstance(model, torch.nn.Module):
        loaded = from_pretrained(AutoModelForCausalLM, model, "model", dtype=torch.float32)
    elif not hasattr(model, "config"):
        raise UnsupportedModelError(f"{type(model).__name__} is not a transformers model")
    if tokenizer is None:
        tokenizer = loaded.config.name_or_path
        if not tokenizer:
            raise InputError("this model object was not loaded by name, so pass tokenizer= too")
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = from_pretrained(AutoTokenizer, tokenizer, "tokenizer")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{tokenizer.name_or_path} holds no tokenizer; save one there")
    rows = len(loaded.get_input_embeddings().weight)
    if len(tokenizer) > rows:
        raise InputError(f"the tokenizer has {len(tokenizer)} tokens, but the model only {rows}")
    return loaded, tokenizer


def max_length_of(model: Any, chosen: int | None = None) -> int:
    """The tokens in a chunk: as chosen, or a default that the model can read."""
    limit = getattr(model.config, "max_position_embeddings", None)
    if chosen and limit and chosen > limit:
        raise InputError(f"max_length is {chosen}, but the model reads at most {limit} tokens")
    return chosen or min(DEFAULT_MAX_LENGTH, limit or DEFAULT_MAX_LENGTH)


def from_pretrained(auto_class: Any, source: StrPath, what: str, **options: Any) -> Any:
    """Load from a folder or the hub. A cached copy is used as it is, and needs no network."""
    name = os.fspath(source)
    try:
        with quiet_transformers():
            load = partial(auto_class.from_pretrained, name, trust_remote_code=False, **options)
            cached: dict[str, Any] = {"local_files_only": True}
            if auto_class is not AutoTokenizer:  # a model's search for an adapter has its own flag
                cached["adapter_kwargs"] = dict(cached)
            with suppress(Exception):
                return load(**cached)
            return load()
    except Exception as error:  # the hub client and each weight format raise their own kinds
        if name.startswith((".", os.sep)) and not Path(name).exists():
            reason = "no such folder"
        elif "Unrecognized configuration class" in str(error):
            reason = "it is not a causal language model"
        else:
            reason = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load a {what} from {name}: {reason}") from error
