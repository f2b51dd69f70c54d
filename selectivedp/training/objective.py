"""The loop and the ledger for a loss other than cross-entropy, such as a reward's.

Such steps have no noise, so the loss may read only public data or the screened view.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from selectivedp.accounting import Mechanism
from selectivedp.models import model_ledger
from selectivedp.processes import Processes
from selectivedp.progress import progress_bar
from selectivedp.training.checkpoint import Checkpoints
from selectivedp.training.ledger_store import LedgerStore
from selectivedp.training.loop import run_phases
from selectivedp.training.options import Options
from selectivedp.training.phases import Phase

Losses = Callable[[Sequence[int], int], Iterable[Tensor]]
"""From a batch's indices and the step's number to terms of its summed loss."""


@dataclass(frozen=True)
class _Autograd:
    """Stands in for both the view and the engine."""

    model: Any
    parameters: dict[str, Tensor]
    units: range
    losses: Losses
    seed: int
    processes = Processes()

    def batch(self, indices: Sequence[int], step: int) -> Iterable[Tensor]:
        return self.losses(indices, step)

    def gradient(self, terms: Iterable[Tensor], divisor: float, _: None) -> dict[str, Tensor]:
        with torch.enable_grad():
            for term in terms:
                (term / divisor).backward(inputs=list(self.parameters.values()))
        return {name: p.grad for name, p in self.parameters.items() if p.grad is not None}


def train_screened(
    model: Any,
    parameters: Iterable[Tensor],
    count: int,
    losses: Losses,
    *,
    name: str,
    batch_size: int,
    epochs: float,
    learning_rate: float,
    seed: int = 0,
    progress: bool = True,
) -> None:
    """Minimise a loss over `count` examples. The steps enter `model`'s ledger under `name`."""
    batch = min(batch_size, count)
    planned = Mechanism(name, "screened", batch / count, 0.0, math.ceil(epochs * count / batch))
    named = {str(index): parameter for index, parameter in enumerate(parameters)}
    both: Any = _Autograd(model, named, range(count), losses, seed)
    run_phases(
        [Phase(planned, batch, learning_rate, train_embeddings=True, stage=0)],
        [both],
        lambda _: both,
        LedgerStore(model, model_ledger(model).entries, [planned]),
        Checkpoints(model, [], None, None, True),
        Options(),
        partial(progress_bar, show=progress),
    )
