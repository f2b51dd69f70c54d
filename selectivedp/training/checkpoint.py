"""A run's weights and optimizers in one file, which is replaced whole or not at all.

All of it follows from steps that are in the ledger. No random state is kept.
"""

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.optim import Optimizer

from selectivedp.errors import InputError
from selectivedp.files import atomic_path
from selectivedp.versioned import check_format

FORMAT_VERSION = 1
_LEAST_SECONDS, _TIME_SHARE = 60, 0.02


class Checkpoints:
    """Saves every `every` steps or, by default, once a minute if that costs under 2% of the time.

    `steps` counts the steps that the `weights` have had, and `stages` the stages that are complete.
    `start` holds the weights as they began, if the first stage is to end by mixing them back in.
    Of several processes, only one `writes`.
    """

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        start: list[Tensor],
        path: Path | None,
        every: int | None,
        writes: bool,
    ) -> None:
        self._weights, self._start = weights, start
        self._path, self._every, self._writes = path, every, writes
        self._due = time.monotonic() + _LEAST_SECONDS
        self._optimizers: Mapping[int, Optimizer] = {}
        self._restored: dict[int, dict[int, dict[str, Tensor]]] = {}  # optimizers' states
        self.steps = self.stages = 0
        self._saved = (self.steps, self.stages)

    @property
    def are_kept(self) -> bool:
        return self._path is not None

    def restore(self) -> None:
        """Load the checkpoint into the weights, if there is one."""
        if self._path is None or not self._path.exists():
            return
        with _opened(self._path) as (file, facts), torch.no_grad():
            self.steps, self.stages = self._saved = facts["steps"], facts["stages"]
            if self.stages:
                self._start.clear()
            for name, weight in self._weights.items():
                weight.copy_(file.get_tensor(f"weights/{name}"))
            for index, weight in enumerate(self._start):
                weight.copy_(file.get_tensor(f"start/{index}"))
            for key in filter(lambda key: key.startswith("optimizer/"), file.keys()):
                _, entry, parameter, name = key.split("/")
                state = self._restored.setdefault(int(entry), {}).setdefault(int(parameter), {})
                state[name] = file.get_tensor(key).clone()

    def begin_stage(self, optimizers: Mapping[int, Optimizer]) -> None:
        """Restore these optimizers, which are keyed by ledger entry, and save them from now on."""
        self._optimizers = optimizers
        for entry, optimizer in optimizers.items():
            if state := self._restored.pop(entry, None):
                optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    def after_step(self) -> None:
        self.steps += 1
        is_due = self.steps % self._every == 0 if self._every else time.monotonic() >= self._due
        if is_due:
            self.save()

    def mix_in_start(self, share: float) -> None:
        """Move the weights this share of the way back to where they began."""
        for weight, before in zip(self._weights.values(), self._start, strict=False):
            weight.data.lerp_(before.to(weight.device), share)

    def end_stage(self) -> None:
        self.stages += 1
        self._optimizers = {}
        self.save()
        self._start.clear()

    def save(self) -> None:
        """Write the checkpoint, unless it is up to date."""
        if self._path is None or not self._writes or self._saved == (self.steps, self.stages):
            return
        began = time.monotonic()
        facts = {"format_version": FORMAT_VERSION, "steps": self.steps, "stages": self.stages}
        try:
            with atomic_path(self._path) as draft:
                save_file(dict(self._tensors()), draft, {"run": json.dumps(facts)})
        except SafetensorError as error:  # as it reports a full disk
            raise OSError(f"cannot write {self._path}: {error}") from None
        self._saved, end = (self.steps, self.stages), time.monotonic()
        self._due = end + max(_LEAST_SECONDS, (end - began) / _TIME_SHARE)

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        for name, weight in self._weights.items():
            yield f"weights/{name}", _own(weight)
        for index, weight in enumerate([] if self.stages else self._start):
            yield f"start/{index}", weight
        for entry, optimizer in self._optimizers.items():
            for index, state in optimizer.state_dict()["state"].items():
                for name, value in state.items():
                    yield f"optimizer/{entry}/{index}/{name}", torch.as_tensor(value)


def starting_weights(weights: Iterable[Tensor]) -> list[Tensor]:
    """Copies for `Checkpoints` to mix back in. They take no room on a GPU."""
    return [weight.detach().to("cpu", copy=True) for weight in weights]


def finished_stages(path: Path | None) -> int:
    """How many stages a checkpoint has behind it; 0 if there is none."""
    if path is None or not path.exists():
        return 0
    with _opened(path) as (_, facts):
        return int(facts["stages"])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with safe_open(path, "pt") as file:
            facts = json.loads(file.metadata()["run"])
            check_format(facts, FORMAT_VERSION, str(path))
            yield file, facts
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{path} is damaged") from None


def _own(weight: Tensor) -> Tensor:
    """cuDNN keeps a recurrent layer's weights in one block, which safetensors refuses."""
    shares = weight.untyped_storage().nbytes() != weight.nbytes
    return weight.detach().clone() if shares else weight.detach().contiguous()
