"""Calling transformers' `from_pretrained` safely and quietly, with errors of one line."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import constants as hub_constants
from transformers import AutoConfig, AutoTokenizer, PreTrainedTokenizerBase

from selectivedp.engine.forward import swapped
from selectivedp.errors import InputError
from selectivedp.files import StrPath

_HUB_KEYWORDS = {"revision", "token", "cache_dir", "subfolder", "local_files_only"}
_HUB_KEYWORDS |= {"force_download", "proxies", "trust_remote_code"}
_FEWEST_TOKENS = 5
_NO_TOKENIZER = "it holds no tokenizer; save one there"


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide transformers' progress bars and load reports, which would bury our one-line errors."""
    own, offloading = transformers.utils.logging, logging.getLogger("accelerate.big_modeling")
    verbosity, bars = own.get_verbosity(), own.is_progress_bar_enabled()
    own.set_verbosity_error()
    own.disable_progress_bar()
    try:
        with swapped(offloading, "disabled", True):
            yield
    finally:
        own.set_verbosity(verbosity)
        if bars:
            own.enable_progress_bar()


def hub_keywords(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a model's loading options that its config and its tokenizer need too."""
    return {name: value for name, value in options.items() if name in _HUB_KEYWORDS}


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
                safe["use_kernels"] = False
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
