"""Loading a language model and its tokenizer."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import constants as hub_constants
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedTokenizerBase,
)

from selectivedp.encoding import DEFAULT_MAX_LENGTH
from selectivedp.engine.calls import fixed_rotary_length
from selectivedp.errors import InputError
from selectivedp.files import StrPath
from selectivedp.models.recurrent import RecurrentLM, read_config

TRAINING_DTYPE = torch.float32  # small updates vanish in half precision

_HUB_KEYWORDS = {"revision", "token", "cache_dir", "subfolder", "local_files_only"}
_HUB_KEYWORDS |= {"force_download", "proxies", "trust_remote_code"}
_PUBLIC_TOKENIZER, _BYTES = "distilbert/distilgpt2", 256
_FEWEST_TOKENS = 5
_NO_TOKENIZER = "it holds no tokenizer; save one there"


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


def load_model(
    model: StrPath | torch.nn.Module,
    tokenizer: Any = None,
    auto_class: Any = AutoModelForCausalLM,
    **options: Any,
) -> tuple[Any, Any]:
    """A model, causal by default, and its tokenizer, each from a hub name, a folder or an object.

    `options` go to the model's `from_pretrained`. Weights load in float32.
    """
    loaded: Any = model
    if isinstance(model, torch.nn.Module):
        loaded = model if hasattr(model, "save_pretrained") else RecurrentLM(model)
    elif read_config(model):
        loaded = RecurrentLM.from_pretrained(model)
    else:
        loaded = _with_all_weights(auto_class, model, **options)
    if tokenizer is None:
        if not (source := loaded.config.name_or_path):
            raise InputError("this model object was not loaded by name, so pass tokenizer= too")
        tokenizer = from_pretrained(AutoTokenizer, source, "tokenizer", **hub_keywords(options))
    elif isinstance(tokenizer, str | os.PathLike):
        tokenizer = from_pretrained(AutoTokenizer, tokenizer, "tokenizer")
    rows = len(loaded.get_input_embeddings().weight)
    if len(tokenizer) > rows:
        raise InputError(f"the tokenizer has {len(tokenizer)} tokens, but the model only {rows}")
    return loaded, tokenizer


def hub_keywords(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a model's loading options that its config and its tokenizer need too."""
    return {name: value for name, value in options.items() if name in _HUB_KEYWORDS}


def _with_all_weights(auto_class: Any, source: StrPath, **options: Any) -> Any:
    """transformers draws missing weights at random. Only a classifier's head may be new."""
    options |= {"dtype": TRAINING_DTYPE, "output_loading_info": True}
    model, report = from_pretrained(auto_class, source, "model", **options)
    needed = f"{model.base_model_prefix}." * (auto_class is AutoModelForSequenceClassification)
    missing = [key for key in report["missing_keys"] if key.startswith(needed)]
    if missing := [key for key in missing if "pooler" not in key]:
        raise InputError(
            f"cannot load a model from {source}: its weights lack {len(missing)} of those that "
            f"config.json describes, such as {min(missing)}"
        )
    return model


def public_tokenizer(size: int) -> Any:
    """GPT-2's tokenizer, cut to its first `size` entries, which are its commonest."""
    full = from_pretrained(AutoTokenizer, _PUBLIC_TOKENIZER, "tokenizer")
    if not _BYTES < size <= len(full):
        raise InputError(f"vocab_size must be from {_BYTES + 1} to {len(full)}, not {size}")
    vocab = {token: index for token, index in full.get_vocab().items() if index < size - 1}
    merges = json.loads(full.backend_tokenizer.to_str())["model"]["merges"]
    kept = [(left, right) for left, right in merges if left + right in vocab]
    return type(full)(vocab=vocab | {full.eos_token: size - 1}, merges=kept)


def max_length_of(model: Any, chosen: int | None = None) -> int:
    """The tokens in a chunk: as chosen, or a default that the model can read."""
    limit = fixed_rotary_length(model) or getattr(model.config, "max_position_embeddings", None)
    embeddings = getattr(getattr(model, "base_model", None), "embeddings", None)
    reserved = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    if limit and reserved is not None:  # RoBERTa's positions start after its padding id
        limit -= reserved + 1
    if chosen and limit and chosen > limit:
        raise InputError(f"max_length is {chosen}, but the model reads at most {limit} tokens")
    return chosen or min(DEFAULT_MAX_LENGTH, limit or DEFAULT_MAX_LENGTH)


def from_pretrained(auto_class: Any, source: StrPath, what: str, **options: Any) -> Any:
    """Load from a folder or the hub. A cached copy is used as it is, and needs no network."""
    name = os.fspath(source)
    # Even for a cached model, the hub would get telemetry or a request to convert its weights.
    hub_constants.HF_HUB_DISABLE_TELEMETRY = True
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        with quiet_transformers():
            safe: dict[str, Any] = {"trust_remote_code": False}
            cached: dict[str, Any] = {"local_files_only": True}
            if auto_class not in (AutoTokenizer, AutoConfig):
                cached["adapter_kwargs"] = dict(cached)  # the search for one has its own flag
                # A config may name kernels on the hub, which would be fetched and run.
                safe |= {"attn_implementation": None, "experts_implementation": None}
            load = partial(auto_class.from_pretrained, name, **safe | options)
            with suppress(Exception):
                return _checked(load(**cached))
            return _checked(load())
    except Exception as error:  # the hub client and each weight format raise their own kinds
        reason = _reason(error, name, auto_class)
        raise InputError(f"cannot load a {what} from {name}: {reason}") from error


def _reason(error: Exception, name: str, auto_class: Any) -> str:
    said = str(error).strip().partition("\n")[0]
    if Path(name).is_file():
        return "it is a file; name the model's folder"
    if not Path(name).exists():
        is_path = name.startswith((".", "~", os.sep)) or name.count("/") > 1
        if is_path or isinstance(error, OSError):
            return "no such folder" + f", and from the hub: {said}" * (not is_path)
    if isinstance(error, json.JSONDecodeError):
        return f"one of its JSON files is damaged ({said})"
    known = {
        "Unrecognized configuration": f"{auto_class.__name__} does not take this kind of model",
        "ignore_mismatched_sizes": "its weights have other sizes than config.json gives",
        "backend tokenizer": _NO_TOKENIZER,
    }
    return next((reason for sign, reason in known.items() if sign in str(error)), said)


def _checked(loaded: Any) -> Any:
    """Given a config and no vocabulary, transformers makes up a tokenizer of special tokens."""
    if isinstance(loaded, PreTrainedTokenizerBase):
        special = sum(token.special for token in loaded.added_tokens_decoder.values())
        if len(loaded) - special < _FEWEST_TOKENS:
            raise InputError(_NO_TOKENIZER)
    return loaded
