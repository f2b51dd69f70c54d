"""Forward and backward passes at one step's weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from selectivedp.engine.batching import IGNORED, Pass, Row, passes, tokens
from selectivedp.engine.forward import logits_of
from selectivedp.engine.head import Head
from selectivedp.engine.tape import Pieces, Tape, Weights
from selectivedp.engine.unit_gradients import UnitGradients, add_piece

Totals = dict[Tensor, Tensor]


class Step:
    """Adds gradients to totals, which map each trainable parameter to a tensor of its shape."""

    def __init__(
        self,
        model: nn.Module,
        parameters: list[Tensor],
        head: nn.Linear | None,
        dtype: torch.dtype | None,
        budget: int,
    ) -> None:
        self._model, self._parameters, self._budget = model, parameters, budget
        self._weights = Weights(dtype)
        self._head = None if head is None else Head(head, dtype)
        self._skipped = None if head is None else head.weight

    def add_plain(self, rows: list[Row], totals: Totals) -> None:
        """Add the rows' unclipped gradient."""
        for batch in passes([rows], self._budget) if rows else ():
            pieces: Pieces = {}
            self._backward(batch, pieces)
            for parameter in list(pieces):
                for piece in pieces.pop(parameter):
                    add_piece(totals[parameter], piece)

    def add_clipped(self, units: list[list[Row]], max_norm: float, totals: Totals) -> None:
        """Add each unit's gradient, scaled down to `max_norm` if it is longer."""
        pieces: Pieces = {}
        if tokens(units[0]) > self._budget:  # alone, and too long to hold at once
            unit = {parameter: torch.zeros_like(total) for parameter, total in totals.items()}
            self.add_plain(units[0], unit)
            pieces = {parameter: [gradient[None]] for parameter, gradient in unit.items()}
        elif not all(self._backward(batch, pieces) for batch in passes(units, self._budget)):
            pieces.clear()
            for single in units:
                self.add_clipped([single], max_norm, totals)
        if not pieces:
            return
        gradients = {p: UnitGradients(p.shape, pieces.pop(p)) for p in list(pieces)}
        squares = torch.stack([each.squared_norms() for each in gradients.values()]).sum(0)
        factors = (max_norm / squares.clamp_min(0).sqrt()).clamp_max(1)
        finite = squares.isfinite()
        if not finite.all():
            factors = factors[finite]
            for each in gradients.values():
                each.keep(finite)
        for parameter, each in gradients.items():
            each.add_to(totals[parameter], factors)

    def loss(self, rows: list[Row]) -> tuple[float, int]:
        """The rows' summed cross-entropy, and how many targets they have."""
        total, count = 0.0, 0
        for batch in passes([rows], self._budget) if rows else ():
            _, output, targets = self._forward(batch)
            total += float((self._head.loss if self._head else _cross_entropy)(output, targets))
            count += int((targets != IGNORED).sum())
        return total, count

    def _forward(self, batch: Pass) -> tuple[Tape, Tensor, Tensor]:
        """The output is the fused head's input if there is one, else the logits."""
        device = self._parameters[0].device
        tape = Tape(self._weights, len(batch.inputs), batch.units, self._skipped)
        with tape:
            output = logits_of(self._model, batch.inputs.to(device), self._weights.dtype)
        return tape, output, batch.targets.to(device)

    def _backward(self, batch: Pass, pieces: Pieces) -> bool:
        """Add a pass's pieces. False if a part with no rule means that units must go singly."""
        with torch.enable_grad():
            tape, output, targets = self._forward(batch)
            if self._head is None:
                output = _cross_entropy(output, targets)
        if self._head is None:
            gradient = torch.ones_like(output)
        else:
            gradient = self._head.backward(output, targets, batch.units, pieces)
        rest = tape.backward(output, gradient, self._parameters, pieces)
        for parameter, summed in rest.items():
            pieces.setdefault(parameter, []).append(summed.to_dense()[None])
        return batch.units == 1 or not rest


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    logits = logits.flatten(0, 1).to(torch.promote_types(logits.dtype, torch.float32))
    return F.cross_entropy(logits, targets.flatten(), ignore_index=IGNORED, reduction="sum")
