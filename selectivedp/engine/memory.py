"""How much memory a step takes, from the shapes of a model's layers."""

from collections.abc import Collection
from typing import NamedTuple

import psutil
import torch
from torch import Tensor, nn

from selectivedp.engine.forward import blocks_of
from selectivedp.engine.frozen import quantised_bits
from selectivedp.engine.head import rows_at_a_time
from selectivedp.engine.unit_gradients import is_thin

# Values that a token holds for each row and column of a weight, by measurement.
_HELD_IF_TRAINED, _HELD_IF_FROZEN = 3, 1.4
_STATE_BYTES = 16  # for a trained weight: its gradient, Adam's two moments, one unit's gradient
_CPU_BYTES, _CPU_BYTES_FOR_ADAPTER = 3 << 30, 1 << 29


class Footprint(NamedTuple):
    """The bytes that a step needs beside the weights.

    Attributes:
        per_token: What a token holds for the backward pass.
        per_checkpointed_token: The same, if each block is computed twice.
        state: Gradients, the optimizer's moments, and the output layer's work.
        is_adapter: Whether only thin weights are trained, so that checkpointing saves much.
    """

    per_token: int
    per_checkpointed_token: int
    state: int
    is_adapter: bool

    @classmethod
    def of(cls, model: nn.Module, trained: Collection[Tensor], value_bytes: int) -> "Footprint":
        """`value_bytes` is the size of one activation."""
        shapes = _matrix_shapes(model)
        in_blocks = {weight for block in blocks_of(model) for weight in block.parameters()}
        inner = [weight for weight in trained if weight in in_blocks and weight.dim() > 1]
        frozen = [shapes[weight] for weight in in_blocks - set(trained) if weight in shapes]
        is_adapter = bool(inner and frozen) and all(is_thin(weight.shape) for weight in inner)
        state = _STATE_BYTES * sum(weight.numel() for weight in trained)
        vocabulary, width = max(shapes.values(), key=max, default=(0, 0))
        state += value_bytes * vocabulary * (width + rows_at_a_time(next(iter(trained)).device))
        if not is_adapter:
            per_token = _HELD_IF_TRAINED * value_bytes * sum(map(sum, shapes.values()))
            return cls(per_token, per_token // 2, state, is_adapter)
        per_token = round(_HELD_IF_FROZEN * value_bytes * sum(map(sum, frozen)))
        blocks = len(blocks_of(model))
        return cls(per_token, 2 * per_token // blocks + blocks * width * value_bytes, state, True)

    def step_bytes(self, tokens: int, longest: int, checkpoints: bool = False) -> int:
        """For micro-batches of so many `tokens`, and examples that are at most so long.

        An adapter's example that is longer than a micro-batch is always checkpointed.
        """
        held = self.per_checkpointed_token if checkpoints else self.per_token
        held_if_longer = self.per_checkpointed_token if self.is_adapter else held
        return self.state + max(tokens * held, longest * held_if_longer)

    def affordable_tokens(self, device: torch.device) -> int:
        """The size of a micro-batch."""
        if device.type == "cuda":
            free = free_bytes(device) - self.state
            return max(64, min(32768, free // 2 // self.per_token))
        room = _CPU_BYTES_FOR_ADAPTER if self.is_adapter else _CPU_BYTES
        keeps_a_core_busy = min(8192, (1 << 29) // self.per_token)  # for a small model
        return max(64, min(2048, room // self.per_token), keeps_a_core_busy)


def free_bytes(gpu: torch.device) -> int:
    """What a GPU has free, and what torch holds there unused."""
    cached = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    return torch.cuda.mem_get_info(gpu)[0] + cached


def bytes_in_use(device: torch.device) -> int:
    """On a GPU, by tensors; elsewhere by this whole process."""
    if device.type == "cuda":
        return torch.cuda.memory_allocated(device)
    return psutil.Process().memory_info().rss


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU and on MPS, torch raises a plain RuntimeError."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    signs = ("can't allocate memory", "backend out of memory")
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)


def _matrix_shapes(model: nn.Module) -> dict[Tensor, tuple[int, ...]]:
    """A quantised weight has the shape that it stands for. Experts count as those of one token."""
    shapes: dict[Tensor, tuple[int, ...]] = {}
    active = getattr(getattr(model, "config", None), "num_experts_per_tok", None)
    for weight in model.parameters():
        if weight.dim() == 2:
            shapes[weight] = tuple(weight.shape)
        elif weight.dim() == 3 and active:
            shapes[weight] = (active * weight.shape[1], active * weight.shape[2])
    for layer in model.modules():
        if isinstance(layer, nn.Linear) and quantised_bits(layer):
            shapes[layer.weight] = (layer.out_features, layer.in_features)
    return shapes
