"""How much a public model is given at a time: what fits its device, and less if that fails."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from selectivedp.engine.memory import free_bytes, is_out_of_memory
from selectivedp.errors import SelectiveDPError

T = TypeVar("T")
_SHARE_OF_FREE_MEMORY = 0.5
_FLOAT_BYTES = 4


class Workload:
    """A batch size that is halved, for good, whenever memory runs out. Nothing else changes."""

    def __init__(self, size: int) -> None:
        self.size = size

    @classmethod
    def of_rows(cls, model: Any, most: Mapping[str, int], capacity: int, width: int) -> "Workload":
        """As many rows as a causal model's device has room for.

        Args:
            model: On its device.
            most: The most rows for each type of device. One that is not listed counts as a CPU.
            capacity: The tokens that a row's cache holds.
            width: At how many places of a row a step computes logits.
        """
        rows = most.get(model.device.type, most["cpu"])
        if model.device.type == "cuda":
            config = model.config.get_text_config()
            cached = 2 * config.num_hidden_layers * config.hidden_size * capacity
            row_bytes = _FLOAT_BYTES * (cached + width * config.vocab_size)
            room = _SHARE_OF_FREE_MEMORY * free_bytes(model.device)
            while rows > 1 and rows * row_bytes > room:
                rows //= 2
        return cls(rows)

    def run(self, work: Callable[[int], T]) -> T:
        """The result of `work` with a size that fits. It must start afresh at each call."""
        while True:
            try:
                return work(self.size)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            if self.size == 1:
                raise SelectiveDPError(
                    "out of memory in the public model that detects, screens or fills, with one "
                    "row at a time; free some memory on its device"
                )
            self.size //= 2
