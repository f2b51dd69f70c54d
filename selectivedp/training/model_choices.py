"""From the options to how a model is loaded, and which adapter it gets."""

import importlib.util
from collections.abc import Mapping
from typing import Any

import torch

from selectivedp.errors import InputError
from selectivedp.files import StrPath
from selectivedp.models import adapters, default_device
from selectivedp.models.adapter_folder import StoredAdapter
from selectivedp.models.facts import is_large
from selectivedp.models.loading import is_large_source
from selectivedp.models.placement import ONE_DEVICE
from selectivedp.models.precision import TRAINING_DTYPE, is_quantised
from selectivedp.options import ModelOptions, Options
from selectivedp.training.run_folder import unfinished_version

DEFAULT_RANK = 16
_ANY_DEVICE = (None, "auto", "balanced", "balanced_low_0", "sequential")


def loading_options(source: StrPath | None, auto_class: Any, options: Options) -> dict[str, Any]:
    """The keywords for `load_model`. `source` is None unless a transformer is loaded by name."""
    wanted = options.model
    loading = dict(wanted.model_init_kwargs or {})
    if source is None:
        for name in ("model_init_kwargs", "dtype", "load_in_4bit", "load_in_8bit"):
            if getattr(wanted, name):
                raise InputError(f"{name} applies only to a transformer that is loaded by name")
        return loading

    given = [loading.pop(name, None) for name in ("dtype", "torch_dtype")]
    dtype = wanted.dtype or given[0] or given[1]
    if wanted.load_in_4bit or wanted.load_in_8bit:
        if loading.get("quantization_config"):
            raise InputError("give either a quantization_config, or load_in_4bit or load_in_8bit")
        loading["quantization_config"] = _quantisation(wanted)
    quantises = loading.get("quantization_config") is not None
    if quantises and importlib.util.find_spec("bitsandbytes") is None:
        raise InputError("a quantised model needs bitsandbytes: pip install bitsandbytes")

    device = _one_device(loading.pop("device_map", None))
    if options.runtime.use_cpu:
        device = "cpu"
    if device is not None or quantises:  # weights are quantised as they reach the device
        device = default_device() if device is None else device
        is_own_gpu = str(device) == "cuda"  # which the threads that load would take for the first
        loading["device_map"] = {"": torch.cuda.current_device() if is_own_gpu else device}
    if StoredAdapter.find(source):
        return loading | ({"dtype": dtype} if dtype else {})
    stays_frozen = wanted.adds_adapter or quantises or is_large_source(source, auto_class, loading)
    if stays_frozen and not (wanted.full_finetuning or _began_in_version_1(options)):
        return loading | {"dtype": dtype or "auto"}
    return loading | {"dtype": TRAINING_DTYPE}


def asks_for_cpu(options: ModelOptions) -> bool:
    """Whether a `device_map` keeps the model off the GPU."""
    return str(_one_device((options.model_init_kwargs or {}).get("device_map"))) == "cpu"


def adapter_for(model: Any, run: Options, peft_task: str) -> Any:
    """The peft config to add to a model, or None. A large or quantised one gets LoRA by default."""
    options = run.model
    if options.full_finetuning and (is_quantised(model) or adapters.has_adapter(model)):
        raise InputError("full_finetuning needs a model that is not quantised and has no adapter")
    weights_are_chosen = not all(weight.requires_grad for weight in model.parameters())
    needs_one = is_quantised(model) or (is_large(model) and not weights_are_chosen)
    is_decided = options.adds_adapter or options.full_finetuning or adapters.has_adapter(model)
    gets_default = needs_one and not (is_decided or _began_in_version_1(run))
    rank = DEFAULT_RANK if gets_default else options.lora_rank
    config = adapters.adapter_config(model, options.peft_config, rank, peft_task)
    if config is not None:
        config.revision = config.revision or (options.model_init_kwargs or {}).get("revision")
    return config


def _began_in_version_1(options: Options) -> bool:
    """Such a run held every weight in float32, and added no adapter unasked."""
    return unfinished_version(options.runtime.output_dir) == 1


def _quantisation(options: ModelOptions) -> dict[str, Any]:
    """QLoRA's settings, for 4 bits."""
    if options.load_in_8bit:
        return {"load_in_8bit": True}
    return {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}


def _one_device(device_map: Any) -> str | int | torch.device | None:
    """The device that a `device_map` names; None if it leaves the choice open."""
    if not isinstance(device_map, Mapping):
        device_map = {"": device_map}
    [device, *others] = set(device_map.values()) or {None}
    if others or device == "disk":
        raise InputError(f"this device_map spreads or offloads the model, but {ONE_DEVICE}")
    return None if device in _ANY_DEVICE else device
