"""The output layer and the cross-entropy, fused: the logits become their gradient in place."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from selectivedp.engine.batching import IGNORED
from selectivedp.engine.matmul import product
from selectivedp.engine.summing import finest, widened
from selectivedp.engine.unit_gradients import Outer, Pieces, time_sum

_BLOCK = {"cpu": 1 << 20, "cuda": 1 << 27}  # logits widened to float32 at a time
_ROWS = {"cpu": 320, "cuda": 4096}


class SoftTargets(NamedTuple):
    """A teacher's predictions. `output` is what its `head` reads, or its logits if it has none."""

    output: Tensor
    head: "Head | None"

    def at(self, places: Tensor) -> Iterator[Tensor]:
        """The distributions at these places among the flattened positions, in blocks of rows."""
        output = self.output.flatten(0, -2)[places]
        if self.head is not None:
            return self.head.distributions(output)
        blocks = output.split(_block_rows(output, output.shape[-1]))
        return (widened(block).softmax(-1) for block in blocks)


class Head:
    """A linear layer, with its weight as `matrix`, whose output plus `offset` is the logits."""

    def __init__(self, layer: nn.Linear, matrix: Tensor, offset: Tensor | None) -> None:
        self._layer, self._size, self._matrix = layer, layer.out_features, matrix
        self._added = [each.detach() for each in (layer.bias, offset) if each is not None]
        self._rows = rows_at_a_time(layer.weight.device)

    def score(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """As `scored`, from the layer's input at labelled positions."""
        return sum(
            (
                scored(logits, labels)
                for rows, part in zip(*self._split(hidden, targets), strict=True)
                for _, logits, labels in self._labelled_blocks(product(rows, self._matrix.T), part)
            ),
            finest(hidden.new_zeros(3)),
        )

    def distributions(self, hidden: Tensor) -> Iterator[Tensor]:
        """The softmax of the logits, in blocks of rows."""
        products = product(hidden.to(self._matrix.dtype), self._matrix.T)
        return (logits.softmax(-1) for _, logits in self._blocks(products))

    def backward(
        self, hidden: Tensor, targets: Tensor, units: int, pieces: Pieces, soft: SoftTargets | None
    ) -> Tensor:
        """Add this layer's pieces of the summed cross-entropy's gradient; return `hidden`'s.

        Only positions with a label are worth their logits. With `soft` targets, a label says no
        more than that its position counts.
        """
        weight, bias, hidden = self._layer.weight, self._layer.bias, hidden.detach()
        places = torch.arange(targets.numel(), device=targets.device).view(targets.shape)
        if not any(parameter.requires_grad for parameter in self._layer.parameters()):
            labelled = targets != IGNORED
            parts = self._split(hidden[labelled], targets[labelled], places[labelled])
            errors = (
                self._errors(rows, labels, own, soft)
                for rows, labels, own in zip(*parts, strict=True)
            )
            back = torch.cat([product(error, self._matrix) for error in errors])
            return torch.zeros_like(hidden).index_put_((labelled,), back.to(hidden.dtype))

        width = hidden.shape[-1]
        targets = targets.view(units, -1)
        ignored = targets == IGNORED
        order = ignored.argsort(dim=1, stable=True)[:, : int((~ignored).sum(1).max())]
        targets, ignored = targets.gather(1, order), ignored.gather(1, order)[..., None]
        places = places.view(units, -1).gather(1, order)
        order = order[..., None].expand(-1, -1, width)
        by_unit = hidden.reshape(units, -1, width)
        inputs = by_unit.gather(1, order).to(self._matrix.dtype).masked_fill_(ignored, 0)
        grad = self._errors(inputs.flatten(0, 1), targets.flatten(), places.flatten(), soft)
        grad = grad.view(*targets.shape, -1)

        # Ignored positions have zero inputs, so they add nothing to the weight's gradient.
        if weight.requires_grad:
            pieces.setdefault(weight, []).append(Outer(grad, inputs))
        if bias is not None and bias.requires_grad:
            piece = time_sum(grad.masked_fill_(ignored, 0))[:, : self._size]
            pieces.setdefault(bias, []).append(piece)
        back = product(grad.flatten(0, 1), self._matrix).view(inputs.shape)
        back = back.masked_fill_(ignored, 0).to(hidden.dtype)
        return torch.zeros_like(by_unit).scatter_(1, order, back).view(hidden.shape)

    def _split(self, hidden: Tensor, *beside: Tensor) -> list[tuple[Tensor, ...]]:
        parts = max(1, -(-len(hidden) // self._rows))
        return [each.tensor_split(parts) for each in (hidden.to(self._matrix.dtype), *beside)]

    def _errors(
        self, inputs: Tensor, targets: Tensor, places: Tensor, soft: SoftTargets | None
    ) -> Tensor:
        """The gradient at the logits: the softmax, less the soft target or 1 at the label."""
        grad = product(inputs, self._matrix.T)
        if soft is not None:
            for (block, logits), wanted in zip(self._blocks(grad), soft.at(places), strict=True):
                block.copy_(logits.softmax(-1).sub_(wanted))
            return grad
        for block, logits, labels in self._labelled_blocks(grad, targets):
            error = logits.softmax(-1)
            error[torch.arange(len(labels), device=labels.device), labels.clamp_min(0)] -= 1
            block.copy_(error)
        return grad

    def _blocks(self, products: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Blocks of rows: a view of the products, and the logits in full precision."""
        wide = torch.promote_types(products.dtype, torch.float32)
        for block in products.split(_block_rows(products, self._size)):
            block = block[:, : self._size]
            yield block, reduce(torch.add, self._added, block.to(wide))

    def _labelled_blocks(
        self, products: Tensor, targets: Tensor
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        labels = targets.split(_block_rows(products, self._size))
        for (block, logits), own in zip(self._blocks(products), labels, strict=True):
            yield block, logits, own


def rows_at_a_time(device: torch.device) -> int:
    """The positions whose logits are held at once, if the output layer is not trained."""
    return _ROWS.get(device.type, _ROWS["cpu"])


def _block_rows(logits: Tensor, classes: int) -> int:
    return max(1, _BLOCK.get(logits.device.type, _BLOCK["cuda"]) // classes)


def scored(logits: Tensor, targets: Tensor) -> Tensor:
    """The summed cross-entropy, the number of targets, and how many of them are likeliest."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    loss = F.cross_entropy(logits, targets, reduction="sum")
    best = (logits.gather(1, targets[:, None])[:, 0] >= logits.amax(1)).sum()
    return torch.stack([finest(each) for each in (loss, loss.new_tensor(len(targets)), best)])


def centred(weight: Tensor, dtype: torch.dtype, multiple: int = 1) -> Tensor:
    """An output layer's weight less its mean row, with zero rows up to a `multiple`.

    Softmax ignores a shift. Without one GPT-2's logits sit near -100, where bfloat16 has steps of
    0.5.
    """
    weight, mean = weight.detach(), weight.detach().mean(0)
    matrix = weight.new_empty(-(-len(weight) // multiple) * multiple, len(mean), dtype=dtype)
    matrix[len(weight) :] = 0
    step = max(1, _BLOCK.get(weight.device.type, weight.numel()) // len(mean))
    for rows, source in zip(matrix.split(step), weight.split(step), strict=False):
        rows[: len(source)] = source - mean
    return matrix
