"""A run's weights and optimizers in one file, which is replaced whole or not at all.

All of it follows from steps that are in the ledger. No random state is kept.
"""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch.optim import Optimizer

from selectivedp.errors import InputError
from selectivedp.files import atomic_path
from selectivedp.versioned import check_format

FORMAT_VERSION = 1
_LEAST_SECONDS, _TIME_SHARE = 60, 0.02


class Checkpoints:
    """Saves every `every` steps or, by default, once a minute if that costs under 2% of the time.

    `steps` counts the steps that the weights have had, and `stages` the stages that are complete.
    `start` holds the trainable weights as they began, for as long as they are needed.
    """

    def __init__(
        self,
        model: Any,
        start: list[torch.Tensor],
        path: Path | None,
        every: int | None,
        writes: bool,
    ) -> None:
        self._weights = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self._path, self._every, self._writes = path, every, writes
        self._due = time.monotonic() + _LEAST_SECONDS
        self._states: dict[int, dict[int, dict[str, torch.Tensor]]] = {}
        self.start, self.steps, self.stages = start, 0, 0

    def restore(self) -> None:
        """Load the checkpoint into the model, if there is one."""
        if self._path is None or not self._path.exists():
            return
        try:
            with safe_open(self._path, "pt") as file, torch.no_grad():
                facts = json.loads(file.metadata()["run"])
                check_format(facts, FORMAT_VERSION, str(self._path))
                self.steps, self.stages = facts["steps"], facts["stages"]
                for name, weight in self._weights.items():
                    weight.copy_(file.get_tensor(f"weights/{name}"))
                for index, weight in enumerate([] if self.stages else self.start):
                    weight.copy_(file.get_tensor(f"start/{index}"))
                for key in filter(lambda key: key.startswith("optimizer/"), file.keys()):
                    _, phase, parameter, name = key.split("/")
                    state = self._states.setdefault(int(phase), {}).setdefault(int(parameter), {})
                    state[name] = file.get_tensor(key).clone()
        except (SafetensorError, json.JSONDecodeError, KeyError, TypeError):
            raise InputError(f"{self._path} is damaged") from None

    def restore_optimizer(self, phase: int, optimizer: Optimizer) -> None:
        if phase in self._states:
            optimizer.load_state_dict(optimizer.state_dict() | {"state": self._states.pop(phase)})

    def after_step(self, optimizers: Mapping[int, Optimizer]) -> None:
        self.steps += 1
        if self.steps % self._every == 0 if self._every else time.monotonic() >= self._due:
            self._save(optimizers)

    def after_stage(self) -> None:
        self.stages += 1
        self._save({})
        self.start.clear()

    def _save(self, optimizers: Mapping[int, Optimizer]) -> None:
        if self._path is None or not self._writes:
            return
        began = time.monotonic()
        tensors = {f"weights/{name}": _own(weight) for name, weight in self._weights.items()}
        tensors |= {f"start/{i}": w for i, w in enumerate([] if self.stages else self.start)}
        for phase, optimizer in optimizers.items():
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer/{phase}/{index}/{name}": state[name] for name in state}
        facts = {"format_version": FORMAT_VERSION, "steps": self.steps, "stages": self.stages}
        try:
            with atomic_path(self._path) as draft:
                save_file(tensors, draft, {"run": json.dumps(facts)})
        except SafetensorError as error:  # as it reports a full disk
            raise OSError(f"cannot write {self._path}: {error}") from None
        end = time.monotonic()
        self._due = end + max(_LEAST_SECONDS, (end - began) / _TIME_SHARE)


def _own(weight: torch.Tensor) -> torch.Tensor:
    """cuDNN keeps a recurrent layer's weights in one block, which safetensors refuses."""
    shares = weight.untyped_storage().nbytes() != weight.nbytes
    return weight.detach().clone() if shares else weight.detach().contiguous()
