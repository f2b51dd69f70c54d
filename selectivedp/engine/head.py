"""The output layer and the cross-entropy, fused: the logits become their gradient in place."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from selectivedp.engine.batching import IGNORED
from selectivedp.engine.matmul import product
from selectivedp.engine.tape import Pieces, time_sum
from selectivedp.engine.unit_gradients import Outer

_BLOCK = {"cpu": 1 << 20, "cuda": 1 << 27}  # logits widened to float32 at a time


class Head:
    """A linear layer whose output goes straight to the softmax, at one step's weights."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype | None) -> None:
        self._layer = layer
        self._size = layer.out_features
        self._matrix = layer.weight.detach()
        if dtype is not None:
            # Softmax ignores a shift. Without one GPT-2's logits sit near -100, where bfloat16
            # has steps of 0.5. Rows are padded to a multiple of 64 for the matrix units.
            weight, mean = self._matrix, self._matrix.mean(0)
            self._matrix = weight.new_zeros(-(-self._size // 64) * 64, len(mean), dtype=dtype)
            step = max(1, _BLOCK.get(weight.device.type, weight.numel()) // len(mean))
            for rows, source in zip(self._matrix.split(step), weight.split(step), strict=False):
                rows[: len(source)] = source - mean

    def loss(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """The summed cross-entropy."""
        labelled = targets != IGNORED
        logits = product(hidden[labelled].to(self._matrix.dtype), self._matrix.T)
        blocks = self._blocks(logits, targets[labelled])
        return torch.stack([F.cross_entropy(*block[1:], reduction="sum") for block in blocks]).sum()

    def backward(self, hidden: Tensor, targets: Tensor, units: int, pieces: Pieces) -> Tensor:
        """Add this layer's pieces of the summed cross-entropy's gradient; return `hidden`'s."""
        width = hidden.shape[-1]
        targets = targets.view(units, -1)
        ignored = targets == IGNORED
        # Only positions with a label are worth their logits.
        order = ignored.argsort(dim=1, stable=True)[:, : int((~ignored).sum(1).max())]
        targets, ignored = targets.gather(1, order), ignored.gather(1, order)[..., None]
        order = order[..., None].expand(-1, -1, width)
        by_unit = hidden.detach().reshape(units, -1, width)
        inputs = by_unit.gather(1, order).to(self._matrix.dtype).masked_fill_(ignored, 0)

        grad = product(inputs.flatten(0, 1), self._matrix.T).view(*targets.shape, -1)
        for block, logits, labels in self._blocks(grad.flatten(0, 1), targets.flatten()):
            error = logits.softmax(-1)
            error[torch.arange(len(labels), device=labels.device), labels.clamp_min(0)] -= 1
            block.copy_(error)

        # Ignored positions have zero inputs, so they add nothing to the weight's gradient.
        weight, bias = self._layer.weight, self._layer.bias
        if weight.requires_grad:
            pieces.setdefault(weight, []).append(Outer(grad, inputs))
        if bias is not None and bias.requires_grad:
            piece = time_sum(grad.masked_fill(ignored, 0))[:, : self._size]
            pieces.setdefault(bias, []).append(piece)
        back = product(grad.flatten(0, 1), self._matrix).view(inputs.shape)
        back = back.masked_fill_(ignored, 0).to(hidden.dtype)
        return torch.zeros_like(by_unit).scatter_(1, order, back).view(hidden.shape)

    def _blocks(self, products: Tensor, targets: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Blocks of rows: a view of the products, the logits in full precision, the targets."""
        step = max(1, _BLOCK.get(products.device.type, products.numel()) // self._size)
        wide = torch.promote_types(products.dtype, torch.float32)
        bias = self._layer.bias
        for block, labels in zip(products.split(step), targets.split(step), strict=True):
            block = block[:, : self._size]
            yield block, block.to(wide) if bias is None else block + bias.detach().to(wide), labels
