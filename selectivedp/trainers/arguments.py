"""Reading `TrainingArguments` or TRL's `SFTConfig`: each changed setting is honoured or refused."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from enum import Enum
from typing import Any

from selectivedp.errors import InputError

# Settings that are options of ours, by our names.
_OPTIONS = {
    name: name
    for name in (
        *("output_dir", "num_train_epochs", "learning_rate", "max_steps", "max_grad_norm", "seed"),
        *("optim", "weight_decay", "adam_beta1", "adam_beta2", "adam_epsilon", "warmup_steps"),
        *("lr_scheduler_type", "lr_scheduler_kwargs", "bf16", "use_cpu", "gradient_checkpointing"),
        *("max_length", "model_init_kwargs"),
    )
} | {"dataset_text_field": "text_column", "activation_checkpointing": "gradient_checkpointing"}

# Settings that callbacks, loggers and the upload read from the arguments themselves.
_READ_LATER = {
    *("report_to", "run_name", "project", "log_level", "log_level_replica", "log_on_each_node"),
    *("trackio_space_id", "trackio_bucket_id", "trackio_static_space_id"),
    *("logging_strategy", "logging_steps", "logging_first_step", "save_strategy", "save_steps"),
    *("eval_strategy", "eval_steps", "eval_delay", "eval_on_start"),
    *("push_to_hub", "hub_token", "hub_private_repo", "hub_model_id", "hub_revision"),
    *("hub_strategy", "hub_always_push"),
}

# Settings that hold already, that a script reads for itself, or that tune machinery we do not use.
_MET = {
    *("do_train", "do_eval", "do_predict", "resume_from_checkpoint", "local_rank"),
    *("save_total_limit", "enable_jit_checkpoint", "auto_find_batch_size", "tf32"),
    *("remove_unused_columns", "label_names", "prediction_loss_only", "eval_accumulation_steps"),
    *("logging_nan_inf_filter", "skip_memory_metrics", "torch_empty_cache_steps", "use_cache"),
    *("activation_checkpointing_kwargs", "gradient_checkpointing_kwargs"),
    *("dataloader_num_workers", "dataloader_pin_memory", "dataloader_persistent_workers"),
    *("dataloader_prefetch_factor", "dataloader_multiprocessing_context"),
    *("ddp_find_unused_parameters", "ddp_bucket_cap_mb", "ddp_broadcast_buffers", "ddp_timeout"),
    *("dataset_num_proc", "pad_to_multiple_of", "shuffle_dataset"),
}

_BATCHES = (
    "per-device batches are cut to fit by themselves; give the whole batch, in privacy units, as "
    "the trainer's batch_size"
)
_SELECTS = "it would choose a model by figures from private data, which the guarantee cannot cover"
_PACKS = "each privacy unit is clipped alone, so texts cannot share a sequence"
_SHARDS = "fsdp alone shards the model, and chooses how"
_TOKENISES = "secrets are found in the text, before the trainer tokenises it"
_REASONS = {
    "per_device_train_batch_size": _BATCHES,
    "per_device_eval_batch_size": _BATCHES,
    "gradient_accumulation_steps": _BATCHES,
    "load_best_model_at_end": _SELECTS,
    "metric_for_best_model": _SELECTS,
    "greater_is_better": _SELECTS,
    "packing": _PACKS,
    "eval_packing": _PACKS,
    "padding_free": _PACKS,
    "fsdp_config": _SHARDS,
    "deepspeed": _SHARDS,
    "fp16": "its loss scaling would depend on private gradients; use bf16",
    "full_determinism": "noise and private batches never come from a seed",
    "data_seed": "private batches never come from a seed; seed fixes the rest",
    "include_num_input_tokens_seen": "that count depends on the lengths of secrets",
    "label_smoothing_factor": "the loss is plain cross-entropy; a Recipe can have another",
    "save_only_model": "a checkpoint is kept only to resume from, which needs the optimizer",
    "completion_only_loss": "give the trainer text_column and target_column instead",
    "dataset_kwargs": _TOKENISES,
    # Keyword arguments of transformers' and TRL's trainers:
    "data_collator": _TOKENISES,
    "formatting_func": "apply it to the data set first, with Dataset.map",
    "compute_metrics": "call it on result.model; during training there is perplexity or accuracy",
    "compute_loss_func": "give a Recipe with that loss as the method",
    "optimizers": "each phase makes its own; choose with optim and lr_scheduler_type",
}
_NO_COUNTERPART = "private training has no such setting"

# What `__post_init__` makes of a default.
_FILLED_IN = {
    "output_dir": "trainer_output",
    "disable_tqdm": False,
    "activation_checkpointing": False,
    "gradient_checkpointing": False,
    "debug": [],
}


def with_arguments(keywords: Mapping[str, Any], args: Any) -> dict[str, Any]:
    """A trainer's options: its keyword arguments, and the settings that were changed in `args`.

    A setting that is at transformers' default stays at ours, which suits private training.
    """
    refused = {name: _REASONS[name] for name in keywords if name in _REASONS}
    settings = {} if args is None else _changed(args)
    options = _as_options(settings, args)
    known = _OPTIONS.keys() | _READ_LATER | _MET
    refused |= {name: _REASONS.get(name, _NO_COUNTERPART) for name in settings if name not in known}
    if settings.get("hub_strategy", "end") != "end":
        refused["hub_strategy"] = "only a finished model is uploaded, with its report"
    if settings.get("save_strategy") == "best":
        refused["save_strategy"] = _SELECTS
    if refused:
        raise InputError(_refusal(refused))
    for name in options.keys() & keywords.keys():
        if options[name] != keywords[name]:
            raise InputError(f"{name} is set both in args and as a keyword; keep one")
    if args is not None:
        options.setdefault("seed", args.seed)
    return options | dict(keywords)


def _changed(args: Any) -> dict[str, Any]:
    from transformers import TrainingArguments
    from transformers.trainer_pt_utils import AcceleratorConfig

    if not isinstance(args, TrainingArguments):
        raise InputError(f"args must be TrainingArguments or SFTConfig, not {type(args).__name__}")
    filled_in = _FILLED_IN | {"accelerator_config": AcceleratorConfig()}
    changed = {}
    for field in (field for field in fields(args) if field.init):
        default = field.default_factory() if field.default_factory is not MISSING else field.default
        value = getattr(args, field.name)
        if field.name in ("learning_rate", "num_train_epochs"):
            # Ours differ, and a default that the user typed is another object than the class's.
            is_default = value is default
        else:
            is_default = value == default or value == filled_in.get(field.name, default)
        if field.name == "bf16" and default is None:  # TRL turns it on, even where it is slow
            is_default = value is True
        if not is_default:
            changed[field.name] = value.value if isinstance(value, Enum) else value
    return changed


def _as_options(settings: dict[str, Any], args: Any) -> dict[str, Any]:
    """Our options for these settings. Those that need translating are taken out of `settings`."""
    options = {_OPTIONS[name]: value for name, value in settings.items() if name in _OPTIONS}
    if options.get("optim") in ("adamw_torch", "adamw_torch_fused"):
        options["optim"] = "adamw"
    if "warmup_steps" in options:  # the rest of that curve is transformers' too
        options["lr_scheduler_type"] = args.lr_scheduler_type.value
    if settings.pop("disable_tqdm", False):
        options["progress"] = False
    if settings.pop("fsdp", False):
        options["fsdp"] = True
        settings.pop("fsdp_config", None)  # transformers fills it in
    if settings.pop("assistant_only_loss", False):
        options["task"] = "chat"
    if settings.pop("trust_remote_code", False):
        loading = options.get("model_init_kwargs") or {}
        options["model_init_kwargs"] = loading | {"trust_remote_code": True}
    return options


def _refusal(reasons: Mapping[str, str]) -> str:
    """One line that names every setting, so that all can be mended at once."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names_by_reason.setdefault(reason, []).append(name)
    return ". ".join(
        f"Leave out {' and '.join(names)}: {reason}" for reason, names in names_by_reason.items()
    )
