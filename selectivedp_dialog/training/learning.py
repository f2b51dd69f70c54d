"""What all that a bot learns later has in common: a series of runs, and then the saved bot."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from selectivedp.files import StrPath
from selectivedp.models import cpu_copy, model_ledger
from selectivedp.training import Series, open_series
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.storage import UNFINISHED

_VALUES_A_TENSOR = 4096


@contextmanager
def learning(
    bot: Chatbot,
    command: str,
    settings: Mapping[str, Any],
    output_dir: StrPath | None,
    resume: bool,
) -> Iterator[Series]:
    """A series for the block's runs, after which the bot is saved if there is an `output_dir`.

    The block must leave the bot as it is until its last run has ended. An interrupted bot is then
    still the one that its report describes, and the one with which to resume.

    Args:
        bot: The bot that learns.
        command: The name of what it does.
        settings: What else a resumed try must repeat. Nothing in them may depend on the text.
        output_dir: An unused folder, or that of the interrupted try.
        resume: Whether to continue that.
    """
    model = bot.generator.model
    own = {
        "the command": command,
        "the starting bot": digest(model.parameters(), repr(model_ledger(model).entries)),
        "detector": bot.detector.name,
    }
    with open_series(output_dir, own | dict(settings), resume, UNFINISHED) as series:
        yield series
        if series.output is not None:
            bot.write(series.output)


def digest(tensors: Iterable[Tensor], text: str = "") -> str:
    """Tells apart models that may be released, by the first values of each of their weights."""
    hashed = hashlib.sha256(text.encode())
    for tensor in tensors:
        first = tensor.detach().flatten()[:_VALUES_A_TENSOR]
        hashed.update(first.to("cpu", torch.float32).numpy().tobytes())
    return hashed.hexdigest()[:16]


def own_copy(model: Any) -> Any:
    """A name or a folder as it is, and an object copied, so that each try starts from the same."""
    return cpu_copy(model) if isinstance(model, torch.nn.Module) else model
