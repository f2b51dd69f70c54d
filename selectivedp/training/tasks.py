"""What a model is trained to do: its columns, how it loads, and how its records are encoded."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from unicodedata import normalize

import torch
from transformers import (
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
    base_of,
    from_pretrained,
    load_model,
    max_length_of,
    public_tokenizer,
    read_config,
)
from selectivedp.models.loading import load_config
from selectivedp.options import DataOptions, Options
from selectivedp.records import Columns, Record
from selectivedp.training.model_choices import loading_options

MAX_CLASSES = 1000
_VOCABULARY = 8192
_NEED_EVERY_TOKEN = ("crt", "selective-dpsgd")

Model = StrPath | torch.nn.Module


class Kind(NamedTuple):
    """How transformers loads a model for a task, and what peft calls that task."""

    auto_class: Any
    peft_task: str


KINDS = {
    "causal": Kind(AutoModelForCausalLM, "CAUSAL_LM"),
    "chat": Kind(AutoModelForCausalLM, "CAUSAL_LM"),
    "classification": Kind(AutoModelForSequenceClassification, "SEQ_CLS"),
    "seq2seq": Kind(AutoModelForSeq2SeqLM, "SEQ_2_SEQ_LM"),
}


def task_of(model: Model, options: Options) -> str:
    """The task that the options name or imply, or else the one that the model is made for."""
    if not isinstance(model, str | os.PathLike | torch.nn.Module):
        raise InputError(
            f"a model is a hub name, a folder or an object, not {type(model).__name__}"
        )
    can_get_new_head = False
    if isinstance(model, torch.nn.Module):
        base = base_of(model)
        own = _made_for(getattr(base, "config", None), type(base).__name__)
    elif is_recurrent_source(model):
        own = "causal"
    else:
        own, can_get_new_head = _task_of_source(model, options.model.model_init_kwargs or {}), True

    task: str = own
    if options.data.task:
        task = options.data.task
    elif options.data.label_column:
        task = "classification"
    elif options.data.target_column:
        task = "chat" if own == "causal" else "seq2seq"
    if KINDS[task] != KINDS[own] and not can_get_new_head:
        raise InputError(f"this model is made for the task {own}, not {task}")
    return task


def columns_for(task: str, options: DataOptions) -> Columns:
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


def load_task(
    task: str, model: Model, tokenizer: Any, records: Iterable[Record], options: Options
) -> tuple[Any, BaseEncoder]:
    """The model, with any new weights drawn from torch's generator, and its records' encoder."""
    by_name = None if isinstance(model, torch.nn.Module) or is_recurrent_source(model) else model
    loading = loading_options(by_name, KINDS[task].auto_class, options)
    sizes = options.model.recurrent_sizes
    if isinstance(model, str) and model in CELLS:
        model, tokenizer = _new_recurrent(model, tokenizer, sizes)
    elif sizes:
        raise InputError(f"{min(sizes)} applies only to a new model, {' or '.join(CELLS)}")
    labels = _labels(records) if task == "classification" else []
    if labels:
        loading |= _new_head(model, labels, loading)
    loaded, tokenizer = load_model(model, tokenizer, KINDS[task].auto_class, **loading)
    length = max_length_of(loaded, options.data.max_length)

    if task == "classification":
        is_pair = options.data.pair_column is not None
        return loaded, ClassEncoder(tokenizer, length, _classes(loaded.config, labels), is_pair)
    if task == "seq2seq":
        return loaded, Seq2SeqEncoder(tokenizer, length)
    recurrent = isinstance(loaded, RecurrentLM)
    targets = replies if task == "chat" else None
    encoder = Encoder(tokenizer, length, targets=targets, templates=not recurrent)
    if recurrent:
        loaded.config.eos_token_id = loaded.generation_config.eos_token_id = encoder.end_id
    return loaded, encoder


def settled(
    task: str, encoder: BaseEncoder, sources: Iterable[Sequence[Record]], options: Options
) -> tuple[str, BaseEncoder]:
    """The task and its encoder, now that the data and the tokenizer are known.

    A causal model that was given no task learns only the replies, if all the data is chats and
    either it has a chat template or the replies are a column of their own. Only roles decide this.
    """
    is_open = task == "causal" and not options.data.task
    if not (is_open and isinstance(encoder, Encoder)):
        return task, encoder
    can_learn_replies = (
        getattr(encoder.tokenizer, "is_fast", False)
        and options.privacy.method not in _NEED_EVERY_TOKEN
    )
    are_chats = (_are_chats(records, encoder.has_template) for records in sources if records)
    if can_learn_replies and all(are_chats):
        return "chat", encoder.scoring(replies)
    return task, encoder


def _are_chats(records: Iterable[Record], has_template: bool) -> bool:
    has_reply = False
    for record in (record for record in records if record.text):
        has_prompt = any(not turn.learned for turn in record.turns)
        if not (record.turns and (has_template or has_prompt)):
            return False
        has_reply = has_reply or bool(replies(record))
    return has_reply


def is_recurrent_source(model: StrPath) -> bool:
    """Whether it names a new recurrent model, or a saved one's folder."""
    return model in CELLS or read_config(model) is not None


def _task_of_source(model: StrPath, loading: Mapping[str, Any]) -> str:
    config = load_config(model, loading)
    task = _made_for(config, "".join(config.architectures or []))
    reads_both_ways = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    if task == "causal" and reads_both_ways and not getattr(config, "is_decoder", False):
        return "classification"
    return task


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


def _new_head(model: Model, labels: list[str], loading: Mapping[str, Any]) -> dict[str, Any]:
    """How to load a model that has no classifier yet."""
    if isinstance(model, torch.nn.Module):
        return {}
    config = load_config(model, loading)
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
