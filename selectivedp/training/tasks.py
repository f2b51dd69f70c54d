"""What a model is trained to do: its columns, how it loads, and how its records are encoded."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from selectivedp.encoding import BaseEncoder, ClassEncoder, Encoder, Seq2SeqEncoder, replies
from selectivedp.errors import InputError
from selectivedp.files import StrPath
from selectivedp.models import (
    CELLS,
    RecurrentLM,
    from_pretrained,
    is_recurrent,
    load_model,
    max_length_of,
    public_tokenizer,
    read_config,
)
from selectivedp.records import Columns, Record
from selectivedp.training.options import RECURRENT_SIZES, SELECTIVE, Options

MAX_CLASSES = 1000
_VOCABULARY = 8192
_KINDS = {
    "causal": (AutoModelForCausalLM, "CAUSAL_LM"),
    "chat": (AutoModelForCausalLM, "CAUSAL_LM"),
    "classification": (AutoModelForSequenceClassification, "SEQ_CLS"),
    "seq2seq": (AutoModelForSeq2SeqLM, "SEQ_2_SEQ_LM"),
}

Model = StrPath | torch.nn.Module


def task_of(model: Model, options: Options) -> str:
    """The task that the options name or imply, or else the one that the model is made for."""
    if not isinstance(model, str | os.PathLike | torch.nn.Module):
        raise InputError(
            f"a model is a hub name, a folder or an object, not {type(model).__name__}"
        )
    if not isinstance(model, torch.nn.Module) and (model in CELLS or read_config(model)):
        own, is_fixed = "causal", True
    elif isinstance(model, torch.nn.Module):
        inner: Any = model
        inner = inner.get_base_model() if hasattr(model, "peft_config") else model
        own, is_fixed = _made_for(getattr(inner, "config", None), type(inner).__name__), True
    else:
        config = from_pretrained(AutoConfig, model, "model")
        own, is_fixed = _made_for(config, "".join(config.architectures or [])), False
        reads_both_ways = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
        if own == "causal" and reads_both_ways and not getattr(config, "is_decoder", False):
            own = "classification"
    named = options.task or (options.label_column and "classification")
    named = named or (options.target_column and ("chat" if own == "causal" else "seq2seq"))
    if named and is_fixed and _KINDS[named] != _KINDS[own]:
        raise InputError(f"this model is made for the task {own}, not {named}")
    return named or own


def columns_for(task: str, options: Options) -> Columns:
    """The columns that the task reads; `label` and `target` have those names by default."""
    by_task: dict[str, dict[str, Any]] = {
        "classification": {"label": options.label_column or "label", "pair": options.pair_column},
        "chat": {"target": options.target_column, "continues_chat": True},
        "seq2seq": {"target": options.target_column or "target"},
    }
    wanted = by_task.get(task, {})
    for name in ("label", "pair", "target"):
        if getattr(options, f"{name}_column") and name not in wanted:
            raise InputError(f"{name}_column does not apply to the task {task}")
    if wanted.get("pair") or wanted.get("target"):
        if options.spans is not None:
            raise InputError("saved spans cover one text column, and this task reads two")
        if options.labelled_sample is not None:
            raise InputError(
                "a labelled sample covers one text column, and this task reads two; "
                "measure each, and give the higher miss_rate"
            )
    columns = Columns.of(options.text_column, options.unit_column, options.secret_columns)
    return replace(columns, **wanted)


def check_method(task: str, model: Any, options: Options) -> None:
    """Refuse a method or an audit that does not suit the task or the model."""
    if options.method == SELECTIVE and not (is_recurrent(model) and task == "causal"):
        raise InputError(
            f"{SELECTIVE} trains a recurrent language model, such as lstm or gru; "
            "use the method jft for anything else"
        )
    if hasattr(model, "peft_config") and not hasattr(model, "merge_and_unload"):
        raise InputError("this adapter cannot be merged, so it could not be saved with its ledger")
    if options.method == "crt" and task != "causal":
        raise InputError(f"crt routes single sentences, which does not suit the task {task}")
    if options.audit and task not in ("causal", "chat"):
        raise InputError(f"the audit's attacks need a causal model, not one for the task {task}")


def load_task(
    task: str, model: Model, tokenizer: Any, records: Iterable[Record], options: Options
) -> tuple[Any, BaseEncoder]:
    """The model, with any new weights drawn from the seed, and the encoder for its records."""
    sizes = {name: getattr(options, name) for name in RECURRENT_SIZES}
    sizes = {name: size for name, size in sizes.items() if size is not None}
    is_new = isinstance(model, str) and model in CELLS
    if sizes and not is_new:
        raise InputError(f"{min(sizes)} applies only to a new model, {' or '.join(CELLS)}")
    labels = _labels(records) if task == "classification" else []
    with torch.random.fork_rng([]):
        torch.manual_seed(options.seed)
        if is_new:
            model, tokenizer = _new_recurrent(str(model), tokenizer, sizes)
        head = _new_head(model, labels) if labels else {}
        loaded, tokenizer = load_model(model, tokenizer, _KINDS[task][0], **head)
        length = max_length_of(loaded, options.max_length)
        if options.gradient_checkpointing and is_recurrent(loaded):
            raise InputError("gradient_checkpointing does not apply to a recurrent model")
        if options.gradient_checkpointing:
            renamed = getattr(loaded, "activation_checkpointing_enable", None)  # in transformers 5
            (renamed or loaded.gradient_checkpointing_enable)()
        if options.lora_rank:
            loaded = _with_lora(loaded, task, options.lora_rank)

    if task == "classification":
        pair = options.pair_column is not None
        return loaded, ClassEncoder(tokenizer, length, _classes(loaded.config, labels), pair)
    if task == "seq2seq":
        return loaded, Seq2SeqEncoder(tokenizer, length)
    recurrent = isinstance(loaded, RecurrentLM)
    targets = replies if task == "chat" else None
    encoder = Encoder(tokenizer, length, targets=targets, templates=not recurrent)
    if recurrent:
        loaded.config.eos_token_id = loaded.generation_config.eos_token_id = encoder.end_id
    return loaded, encoder


def _made_for(config: Any, architecture: str) -> str:
    if "ForSequenceClassification" in architecture:
        return "classification"
    return "seq2seq" if getattr(config, "is_encoder_decoder", False) else "causal"


def _new_recurrent(cell: str, tokenizer: Any, sizes: dict[str, Any]) -> tuple[RecurrentLM, Any]:
    if tokenizer is None:
        tokenizer = public_tokenizer(sizes.pop("vocab_size", _VOCABULARY))
    elif "vocab_size" in sizes:
        raise InputError("give either a tokenizer or vocab_size, not both")
    elif isinstance(tokenizer, str | os.PathLike):
        tokenizer = from_pretrained(AutoTokenizer, tokenizer, "tokenizer")
    return RecurrentLM.new(cell, len(tokenizer), **sizes), tokenizer


def _labels(records: Iterable[Record]) -> list[str]:
    """The distinct labels in order. They are public, and are saved with the model."""
    labels: set[str] = set()
    for number, record in enumerate(records, 1):
        if record.label is None:
            raise InputError(f"record {number} of the training data has no label")
        labels.add(record.label)
        if len(labels) > MAX_CLASSES:
            raise InputError(f"over {MAX_CLASSES:,} distinct labels; is that the right column?")
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        if (other := spellings.setdefault(normalize("NFKC", label).casefold(), label)) != label:
            raise InputError(f"the labels {other!r} and {label!r} look like one; spell it one way")
    return sorted(labels, key=lambda label: (len(label) if label.isdigit() else 0, label))


def _new_head(model: Model, labels: list[str]) -> dict[str, Any]:
    """How to load a model that has no classifier yet."""
    if isinstance(model, torch.nn.Module):
        return {}
    config = from_pretrained(AutoConfig, model, "model")
    if _made_for(config, "".join(config.architectures or [])) == "classification":
        return {}
    if len(labels) < 2:
        raise InputError("classification needs at least two distinct labels")
    return {"id2label": dict(enumerate(labels)), "label2id": {n: i for i, n in enumerate(labels)}}


def _classes(config: Any, labels: list[str]) -> dict[str, int]:
    """A label is a class's name or number. Classes that have no names yet get the labels'."""
    numbers = {str(index): index for index in range(config.num_labels)}
    unnamed = all(name == f"LABEL_{index}" for index, name in config.id2label.items())
    if unnamed and len(labels) == len(numbers) and not set(labels) <= numbers.keys():
        config.id2label = dict(enumerate(labels))
        config.label2id = {name: index for index, name in enumerate(labels)}
    names = {name: index for index, name in config.id2label.items()}
    return names if any(map(str.isdigit, names)) else numbers | names


def _with_lora(model: Any, task: str, rank: int) -> Any:
    import peft

    if hasattr(model, "peft_config") or is_recurrent(model):
        raise InputError("lora_rank needs a transformer that has no adapter yet")
    kind = _KINDS[task][1]
    config = peft.LoraConfig(
        task_type=kind, r=rank, lora_alpha=2 * rank, target_modules="all-linear"
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it right by itself
        return peft.get_peft_model(model, config)
