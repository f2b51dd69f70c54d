"""Running a public model so that one text's result owes nothing to its neighbours in a batch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch

BATCH_TOKENS = {"cpu": 128, "cuda": 16_384}


def fixed_batches(
    rows: Sequence[Sequence[int]], batch_tokens: int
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
        height = max(batch_tokens // width, 1)
        for first in range(0, len(indices), height):
            batch = indices[first : first + height]
            padded = [[*rows[index], *[-1] * (width - len(rows[index]))] for index in batch]
            yield batch, torch.tensor(padded + padded[:1] * (height - len(batch)))
