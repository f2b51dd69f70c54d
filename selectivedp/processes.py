"""The processes of one run, as torchrun or accelerate starts them."""

import atexit
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

T = TypeVar("T")
_PATIENCE = timedelta(days=1)  # the others wait while the leader audits


@dataclass(frozen=True)
class Processes:
    """This process's place among them. With one process, nothing here communicates."""

    rank: int = 0
    count: int = 1

    @classmethod
    def join(cls) -> "Processes":
        """Join the group that the launcher describes, if there is one."""
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
            if torch.cuda.is_available():
                torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
            backend = "nccl" if torch.cuda.is_available() else "gloo"
            distributed.init_process_group(backend, timeout=_PATIENCE)
            atexit.register(distributed.destroy_process_group)
        if not (distributed.is_available() and distributed.is_initialized()):
            return cls()
        return cls(distributed.get_rank(), distributed.get_world_size())

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes files and prints."""
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's part of items that all have. The parts are disjoint, and cover them."""
        return items[self.rank :: self.count]

    def sum_(self, *tensors: Tensor) -> None:
        """Replace each tensor with its sum over the processes."""
        if self.count > 1:
            for work in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
                work.wait()

    def copy_(self, tensor: Tensor) -> None:
        """Replace a tensor with the leader's."""
        if self.count > 1:
            distributed.broadcast(tensor, 0)

    def gather(self, value: T) -> list[T]:
        """Every process's value, the leader's first."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values
