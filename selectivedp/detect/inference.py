"""Running a public model so that one text's result owes nothing to its neighbours in a batch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from selectivedp import devices

BATCH_TOKENS = {"cpu": 512, "cuda": 16_384}


def prepare(model: Any) -> Any:
    """Put a model on the device, casting once the weights that autocast would cast at each call."""
    device = devices.default_device()
    if devices.has_fast_bf16(device):
        for module in model.modules():
            if isinstance(module, torch.nn.Linear | Conv1D):
                module.weight = torch.nn.Parameter(module.weight.detach().bfloat16())
    return model.to(device).eval().requires_grad_(False)


def fixed_batches(
    rows: Sequence[Sequence[int]], device: torch.device
) -> Iterator[tuple[list[int], torch.Tensor]]:
    """Yield some rows' indices, and their ids padded on the right with -1.

    Rounding depends on a batch's shape, and can tip a score over a threshold. So a row's own
    length fixes the shape of its batch, and spare places are filled with copies.
    """
    widths = defaultdict(list)
    for index, row in enumerate(rows):
        step = 8 if len(row) <= 32 else 16 if len(row) <= 64 else 32
        widths[-(-len(row) // step) * step].append(index)
    for width, indices in widths.items():
        height = max(BATCH_TOKENS[device.type] // width, 1)
        for first in range(0, len(indices), height):
            batch = indices[first : first + height]
            padded = [[*rows[index], *[-1] * (width - len(rows[index]))] for index in batch]
            yield batch, torch.tensor(padded + padded[:1] * (height - len(batch)), device=device)
