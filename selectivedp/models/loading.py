"""Loading a language model and its tokenizer."""

import json
import os
from collections.abc import Mapping
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    BitsAndBytesConfig,
)

from selectivedp.encoding import DEFAULT_MAX_LENGTH
from selectivedp.engine.calls import fixed_rotary_length
from selectivedp.errors import InputError
from selectivedp.files import StrPath
from selectivedp.models.adapter_folder import StoredAdapter
from selectivedp.models.facts import is_large
from selectivedp.models.precision import TRAINING_DTYPE
from selectivedp.models.pretrained import from_pretrained, hub_keywords
from selectivedp.models.recurrent import RecurrentLM, read_config

_CLASSIFIER_HEADS = ("classifier", "pre_classifier", "classification_head", "score", "pooler")
_PUBLIC_TOKENIZER, _BYTES = "distilbert/distilgpt2", 256


def load_model(
    model: StrPath | torch.nn.Module,
    tokenizer: Any = None,
    auto_class: Any = AutoModelForCausalLM,
    **options: Any,
) -> tuple[Any, Any]:
    """A model, causal by default, and its tokenizer, each from a hub name, a folder or an object.

    `options` go to the model's `from_pretrained`. Without a `dtype`, a large model loads in the
    precision that it is stored in, and any other in float32. An adapter's folder gives that adapter
    on its base model, which is loaded as it was for training.
    """
    loaded: Any = model
    source = None
    if isinstance(model, torch.nn.Module):
        loaded = model if hasattr(model, "save_pretrained") else RecurrentLM(model)
    elif read_config(model):
        loaded = RecurrentLM.from_pretrained(model)
    elif adapter := StoredAdapter.find(model):
        base = _with_all_weights(auto_class, adapter.base, **adapter.base_options | options)
        loaded = adapter.loaded_onto(base).eval()
        source = adapter.folder if (adapter.folder / "tokenizer_config.json").exists() else None
    else:
        loaded = _with_all_weights(auto_class, model, **options)
    if tokenizer is None:
        if not (source := source or loaded.config.name_or_path):
            raise InputError("this model object was not loaded by name, so pass tokenizer= too")
        tokenizer = from_pretrained(AutoTokenizer, source, "tokenizer", **hub_keywords(options))
    elif isinstance(tokenizer, str | os.PathLike):
        tokenizer = from_pretrained(AutoTokenizer, tokenizer, "tokenizer")
    _check_tokens_fit(tokenizer, len(loaded.get_input_embeddings().weight))
    return loaded, tokenizer


def load_config(source: StrPath, options: Mapping[str, Any]) -> Any:
    """The config of a model, or of an adapter's base model with the adapter's classes."""
    adapter = StoredAdapter.find(source)
    config = from_pretrained(
        AutoConfig, adapter.base if adapter else source, "model", **hub_keywords(options)
    )
    if adapter and adapter.is_classifier:
        config.architectures = [AutoModelForSequenceClassification.__name__]
    return config


def is_large_source(source: StrPath, auto_class: Any, options: Mapping[str, Any]) -> bool:
    """Whether a model `is_large`, from its config alone."""
    config, trusts = load_config(source, options), options.get("trust_remote_code", False)
    safe = {"attn_implementation": None, "experts_implementation": None}
    try:
        with torch.device("meta"):
            return is_large(auto_class.from_config(config, trust_remote_code=trusts, **safe))
    except ValueError:  # loading it will say why
        return False


def _with_all_weights(auto_class: Any, source: StrPath, **options: Any) -> Any:
    """transformers draws missing weights at random. Only a classifier's head may be new."""
    if "dtype" not in options:
        is_kept = is_large_source(source, auto_class, options)
        options["dtype"] = "auto" if is_kept else TRAINING_DTYPE
    if options.get("quantization_config") is not None:
        options["quantization_config"] = _quantisation(options["quantization_config"], auto_class)
    model, report = from_pretrained(
        auto_class, source, "model", **options | {"output_loading_info": True}
    )
    needed = f"{model.base_model_prefix}." * (auto_class is AutoModelForSequenceClassification)
    missing = [key for key in report["missing_keys"] if key.startswith(needed)]
    if lacking := [key for key in missing if "pooler" not in key]:
        raise InputError(
            f"cannot load a model from {source}: its weights lack {len(lacking)} of those that "
            f"config.json describes, such as {min(lacking)}"
        )
    model.drawn_weights = missing  # an adapter must store them, since its base has none
    return model


def _quantisation(given: Any, auto_class: Any) -> Any:
    """As an object. A classifier's head is trained, so it is left out."""
    if isinstance(given, BitsAndBytesConfig):
        given = given.to_dict()
    if not isinstance(given, Mapping):
        return given
    settings = dict(given)
    if auto_class is AutoModelForSequenceClassification:
        skipped = settings.get("llm_int8_skip_modules") or ()
        settings["llm_int8_skip_modules"] = sorted({*skipped, *_CLASSIFIER_HEADS})
    return BitsAndBytesConfig.from_dict(settings)


def _check_tokens_fit(tokenizer: Any, rows: int) -> None:
    """Text never becomes a special token, so a spare one is harmless; Gemma 3 1B has one."""
    ends = {tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id}
    added = tokenizer.added_tokens_decoder
    spare = {index for index, token in added.items() if token.special} - ends
    if not spare.issuperset(range(rows, len(tokenizer))):
        raise InputError(f"the tokenizer has {len(tokenizer)} tokens, but the model only {rows}")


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
