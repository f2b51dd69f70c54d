"""Forward and backward passes at one step's weights."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from selectivedp.engine.batching import (
    IGNORED,
    Pass,
    Row,
    RowKind,
    exact_shape,
    micro_batches,
    passes,
    positions,
    same_kind,
    tokens,
)
from selectivedp.engine.clipping import add_clipped_pieces
from selectivedp.engine.forward import Context, attention_kernels, checkpointed
from selectivedp.engine.head import Head, SoftTargets, scored
from selectivedp.engine.invariance import cpu_attention_kind, unsplit_products
from selectivedp.engine.precision import Weights
from selectivedp.engine.probe import Findings
from selectivedp.engine.rules import RULES
from selectivedp.engine.sharded import Turns
from selectivedp.engine.states import States, state_size, unfit_for_states
from selectivedp.engine.summing import finest
from selectivedp.engine.tape import Tape
from selectivedp.engine.unit_gradients import Pieces, add_piece


class Totals(dict[Tensor, Tensor]):
    """Each parameter's summed gradient, made on first use, in memory that a pass has freed."""

    def __missing__(self, parameter: Tensor) -> Tensor:
        dtype = torch.promote_types(parameter.dtype, torch.float32)
        self[parameter] = parameter.new_zeros(parameter.shape, dtype=dtype)
        return self[parameter]


class Room(NamedTuple):
    """How a step keeps within its memory.

    Attributes:
        tokens: The size of a micro-batch.
        checkpointed: The blocks that are computed twice in every pass.
        checkpointed_if_longer: Those that are, when one example alone has more `tokens`.
    """

    tokens: int
    checkpointed: list[nn.Module]
    checkpointed_if_longer: list[nn.Module]

    def blocks_to_checkpoint(self, batch: Pass) -> list[nn.Module]:
        if not torch.is_grad_enabled():
            return []
        is_longer = tokens(batch.rows) > self.tokens
        return self.checkpointed or (self.checkpointed_if_longer if is_longer else [])


class Step:
    """Adds gradients to totals. If `invariant`, no unit changes how another is rounded."""

    def __init__(
        self,
        findings: Findings,
        parameters: list[Tensor],
        weights: Weights,
        room: Room,
        turns: Turns,
        invariant: bool,
    ) -> None:
        self._call, self._parameters, self._budget = findings.call, parameters, room.tokens
        self._room, self._turns, self._invariant = room, turns, invariant
        on_cpu = self._call.device.type == "cpu"
        self.row_kind: RowKind = cpu_attention_kind if invariant and on_cpu else same_kind
        self._weights, layer = weights, findings.head
        self._head = None if layer is None else Head(layer, weights[layer.weight], findings.offset)

    def add_plain(
        self,
        rows: list[Row],
        totals: Totals,
        kind: RowKind = same_kind,
        teacher: "Step | None" = None,
    ) -> None:
        """Add the rows' unclipped gradient. A `teacher`'s predictions replace their labels."""
        for batch in self._passes([rows], kind):
            pieces: Pieces = {}
            self._backward(batch, pieces, teacher.predictions(batch) if teacher else None)
            for parameter in list(pieces):
                for piece in pieces.pop(parameter):
                    add_piece(totals[parameter], piece)

    def add_clipped(self, units: list[list[Row]], max_norm: float, totals: Totals) -> None:
        """Add each unit's gradient, scaled down to `max_norm` if it is longer.

        Padding or a neighbour can make a sound unit's gradient non-finite, since zero times
        infinity is NaN, and Gram matrices can overflow where the gradient does not. So such a unit
        is tried again without padding, and then alone with its gradient formed. Only if it is still
        not finite does it count as zero.
        """
        suspects = self._add_finite(units, max_norm, totals, self.row_kind)
        for unpadded in micro_batches(suspects, self._budget, exact_shape):
            for unit in self._add_finite(unpadded, max_norm, totals, exact_shape):
                add_clipped_pieces(self._formed_pieces(unit, exact_shape), max_norm, totals, None)

    def score(self, rows: list[Row]) -> Tensor:
        """The rows' summed cross-entropy, their targets, and how many of those are likeliest."""
        total = finest(torch.zeros(3, device=self._call.device))
        for batch in self._passes([rows]):
            _, output, targets = self._forward(batch)
            labelled = targets != IGNORED
            total += (self._head.score if self._head else scored)(
                output[labelled], targets[labelled]
            )
        for batch in self._idle_passes():
            self._forward(batch)
        return total

    def join_others(self, teacher: "Step | None" = None) -> None:
        """Having added this process's gradients, join the passes that the others still have."""
        for batch in self._idle_passes():
            self._backward(batch, {}, teacher.predictions(batch) if teacher else None)

    def predictions(self, batch: Pass) -> SoftTargets:
        _, output, _ = self._forward(batch)
        return SoftTargets(output, self._head)

    def final_states(self, rows: list[Row]) -> Tensor:
        """A recurrent model's whole state after each row, (rows, state size)."""
        ends = []
        for batch in passes([rows], self._budget):
            lengths = torch.tensor([row.size for row in batch.rows], device=self._call.device)
            states = States(self._initial_states(batch.rows), lengths)
            with self._products():
                self._forward(batch, states)
            if sum(part.shape[1] for part in states.final) != states.initial.shape[1]:
                raise unfit_for_states()
            ends.append(torch.cat(states.final, 1))
        return torch.cat(ends)

    def _passes(self, units: list[list[Row]], kind: RowKind = same_kind) -> Iterator[Pass]:
        for batch in passes(units, self._budget, kind):
            self._turns.announce_pass()
            yield batch

    def _idle_passes(self) -> Iterator[Pass]:
        while self._turns.others_have_a_pass():
            yield Pass([self._call.made_up([0, 1])], 1)

    def _add_finite(
        self, units: list[list[Row]], max_norm: float, totals: Totals, kind: RowKind
    ) -> list[list[Row]]:
        """Add the clipped gradients that are finite, and return the other units."""
        pieces = self._unit_pieces(units, kind)
        if pieces is None:
            return [
                left for unit in units for left in self._add_finite([unit], max_norm, totals, kind)
            ]
        if not pieces:
            return []
        lengths = [positions(unit) for unit in units] if self._invariant else None
        return [units[index] for index in add_clipped_pieces(pieces, max_norm, totals, lengths)]

    def _unit_pieces(self, units: list[list[Row]], kind: RowKind) -> Pieces | None:
        """The pieces of each unit's gradient. None if the units must go singly."""
        if tokens(units[0]) > self._budget:  # alone, and too long to hold at once
            return self._formed_pieces(units[0], kind)
        pieces: Pieces = {}
        with self._products():
            by_unit = all(self._backward(batch, pieces) for batch in self._passes(units, kind))
        return pieces if by_unit else None

    def _formed_pieces(self, unit: list[Row], kind: RowKind) -> Pieces:
        """One unit's whole gradient, accumulated pass by pass."""
        gradients = Totals()
        self.add_plain(unit, gradients, kind)
        return {parameter: [gradient[None]] for parameter, gradient in gradients.items()}

    def _products(self) -> Context:
        return unsplit_products(self._call.device) if self._invariant else nullcontext()

    def _initial_states(self, rows: list[Row]) -> Tensor:
        zero = self._parameters[0].new_zeros(state_size(self._call.model))
        return torch.stack([zero if row.state is None else row.state for row in rows])

    def _forward(self, batch: Pass, states: States | None = None) -> tuple[Tape, Tensor, Tensor]:
        """The output is the fused head's input if there is one, else the logits."""
        if states is None and any(row.state is not None for row in batch.rows):
            states = States(self._initial_states(batch.rows))
        tape = Tape(
            RULES,
            self._weights,
            len(batch.rows),
            batch.units,
            states,
            self._invariant,
            self._call.masks_padding,
        )
        dtype = self._weights.dtype

        @contextmanager
        def replay() -> Iterator[None]:
            width = max(len(row.inputs) for row in batch.rows)
            with attention_kernels(self._call.device, dtype, width), tape.replay():
                yield

        with checkpointed(self._room.blocks_to_checkpoint(batch), replay), tape:
            return tape, *self._call(batch.rows, dtype)

    def _backward(self, batch: Pass, pieces: Pieces, soft: SoftTargets | None = None) -> bool:
        """Add a pass's pieces. False if a part with no rule means that units must go singly."""
        with torch.enable_grad():
            tape, output, targets = self._forward(batch)
            if self._head is None:
                output = _cross_entropy(output, targets, soft)
        if self._head is None:
            gradient = torch.ones_like(output)
        else:
            gradient = self._head.backward(output, targets, batch.units, pieces, soft)
        rest = tape.backward(output, gradient, self._parameters, pieces)
        for parameter, summed in rest.items():
            pieces.setdefault(parameter, []).append(summed.to_dense()[None])
        return batch.units == 1 or not rest


def _cross_entropy(logits: Tensor, targets: Tensor, soft: SoftTargets | None) -> Tensor:
    logits = logits.flatten(0, 1).to(torch.promote_types(logits.dtype, torch.float32))
    if soft is None:
        return F.cross_entropy(logits, targets.flatten(), ignore_index=IGNORED, reduction="sum")
    [places] = (targets.flatten() != IGNORED).nonzero(as_tuple=True)
    return F.cross_entropy(logits[places], torch.cat(list(soft.at(places))), reduction="sum")
