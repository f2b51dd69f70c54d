"""A run's weights and optimizers in one file, which is replaced whole or not at all.

Of a sharded model, each process writes a file of its own, and the one file says which to read.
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
from selectivedp.models.sharding import own_part
from selectivedp.processes import Processes
from selectivedp.versioned import check_format

FORMAT_VERSION = 2
_LEAST_SECONDS, _TIME_SHARE = 60, 0.02


class Checkpoints:
    """Saves every `every` steps or, by default, once a minute if that costs under 2% of the time.

    `steps` counts the steps that the `weights` have had, and `stages` the stages that are complete.
    `start` holds the weights as they began, if the first stage is to end by mixing them back in.
    Of several processes, all must call each method but `save_alone`.
    """

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        start: list[Tensor],
        path: Path | None,
        every: int | None,
        processes: Processes,
    ) -> None:
        self._weights, self._start = weights, start
        self._path, self._every, self._processes = path, every, processes
        self._is_sharded = any(own_part(each) is not each for each in weights.values())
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
        with _opened(self._path) as (_, facts):
            self.steps, self.stages = self._saved = facts["steps"], facts["stages"]
        if facts.get("shards", 1) != self._shards:
            raise InputError(
                f"cannot resume: this run was sharded over {facts['shards']} processes"
            )
        with _opened(self._own_path(self._path)) as (file, _), torch.no_grad():
            if self.stages:
                self._start.clear()
            for name, weight in self._weights.items():
                own_part(weight).copy_(file.get_tensor(f"weights/{name}"))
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
        if self._is_sharded:
            is_due = self._processes.gather(is_due)[0]
        if is_due:
            self.save()

    def mix_in_start(self, share: float) -> None:
        """Move the weights this share of the way back to where they began."""
        for weight, before in zip(self._weights.values(), self._start, strict=False):
            own_part(weight).data.lerp_(before.to(weight.device), share)

    def end_stage(self) -> None:
        self.stages += 1
        self._optimizers = {}
        self.save()
        self._start.clear()

    def save(self) -> None:
        """Write the checkpoint, unless it is up to date."""
        if self._path is None or self._saved == (self.steps, self.stages):
            return
        began = time.monotonic()
        if self._is_sharded:
            self._save_shards(self._path)
        elif self._processes.leads:
            self._write(self._path, dict(self._tensors()))
        self._saved, end = (self.steps, self.stages), time.monotonic()
        self._due = end + max(_LEAST_SECONDS, (end - began) / _TIME_SHARE)

    def save_alone(self) -> None:
        """Save, unless that needs the other processes, which may be in the middle of a step."""
        if not self._is_sharded:
            self.save()

    @property
    def _shards(self) -> int:
        return self._processes.count if self._is_sharded else 1

    def _own_path(self, path: Path) -> Path:
        if not self._is_sharded:
            return path
        return path.with_stem(f"shard-{self._processes.rank}-{self.stages}-{self.steps}")

    def _save_shards(self, path: Path) -> None:
        """The older shards go only when all the new ones are whole and named."""
        own = self._own_path(path)
        self._write(own, dict(self._tensors()))
        self._processes.gather(None)
        if self._processes.leads:
            self._write(path, {})
        self._processes.gather(None)
        for older in set(path.parent.glob(f"shard-{self._processes.rank}-*")) - {own}:
            older.unlink()

    def _write(self, path: Path, tensors: dict[str, Tensor]) -> None:
        facts = {"format_version": FORMAT_VERSION, "steps": self.steps, "stages": self.stages}
        try:
            with atomic_path(path) as draft:
                save_file(tensors, draft, {"run": json.dumps(facts | {"shards": self._shards})})
        except SafetensorError as error:  # as it reports a full disk
            raise OSError(f"cannot write {path}: {error}") from None

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        for name, weight in self._weights.items():
            yield f"weights/{name}", _own(own_part(weight))
        for index, weight in enumerate([] if self.stages else self._start):
            yield f"start/{index}", weight
        for entry, optimizer in self._optimizers.items():
            for index, state in optimizer.state_dict()["state"].items():
                for name, value in state.items():
                    yield f"optimizer/{entry}/{index}/{name}", torch.as_tensor(value)


def starting_weights(weights: Iterable[Tensor]) -> list[Tensor]:
    """Copies for `Checkpoints` to mix back in. They take no room on a GPU."""
    return [own_part(weight).detach().to("cpu", copy=True) for weight in weights]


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
            check_format(facts, FORMAT_VERSION, str(path), oldest=1)
            yield file, facts
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{path} is damaged") from None


def _own(weight: Tensor) -> Tensor:
    """cuDNN keeps a recurrent layer's weights in one block, which safetensors refuses."""
    shares = weight.untyped_storage().nbytes() != weight.nbytes
    return weight.detach().clone() if shares else weight.detach().contiguous()
