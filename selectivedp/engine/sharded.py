"""Stepping a model whose weights FSDP2 has sharded over the processes.

FSDP2 only gathers each block's weights for a pass. The engine makes the gradients itself, so they
are clipped by unit before any are added up, as for a model that is whole.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from selectivedp.processes import Processes


def is_sharded(model: nn.Module) -> bool:
    return type(model).__name__.startswith("FSDP")  # without the cost of importing it


def whole_parameters(model: nn.Module) -> dict[str, Tensor]:
    """The parameters that a pass uses, by name. A sharded model's hold values only during one."""
    whole: dict[str, Tensor] = dict(model.named_parameters())
    for prefix, part in _sharded_parts(model):
        part.unshard()
        gathered = part.named_parameters(prefix)
        whole |= {name: each for name, each in gathered if not hasattr(each, "to_local")}
        part.reshard()
    return whole


@contextmanager
def outer_weights_gathered(model: Any) -> Iterator[None]:
    """Keep the weights outside the blocks whole, since the output layer is used between passes."""
    if not is_sharded(model):
        yield
        return
    model.unshard()
    try:
        with warnings.catch_warnings():  # nothing writes to that view, the output layer's input
            warnings.filterwarnings("ignore", "FSDP2-wrapped module .* returned a view")
            yield
    finally:
        for _, part in _sharded_parts(model):
            part.reshard()


class Turns:
    """Every process must join every pass of a sharded model, however many units it has drawn."""

    def __init__(self, model: nn.Module, processes: Processes, device: torch.device) -> None:
        self._processes = processes if is_sharded(model) else None
        self._device = device

    def announce_pass(self) -> None:
        self._passes(own=1)

    def others_have_a_pass(self) -> bool:
        """Ask when this process has none left. If so, it must make one, and ask again."""
        return self._passes(own=0) > 0

    def _passes(self, own: int) -> int:
        if self._processes is None:
            return own
        count = torch.tensor(own, device=self._device)
        self._processes.sum_(count)
        return int(count)


def _sharded_parts(model: nn.Module) -> list[tuple[str, Any]]:
    if not is_sharded(model):
        return []
    return [(name, part) for name, part in model.named_modules() if is_sharded(part)]
