"""The rule for stock `nn.LSTM` and `nn.GRU`.

Each of a layer's two weights is used once a token, like a linear layer's. So the recurrence is
unrolled with detached weights, and the gradient at the gates gives each unit's outer products.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from selectivedp.engine.tape import Tape
from selectivedp.engine.unit_gradients import Outer, time_sum

State = list[Tensor]
"""h, and for an LSTM c too."""


def rule(fused: Any, linear: Callable[..., Any], tape: Tape, *args: Any) -> Any:
    """`fused` is torch's own operation, which serves where one unit's gradient is all there is."""
    x, hidden, weights, has_biases, layers, dropout, training, both_ways, batch_first = args
    # cuDNN has a backward pass only in training mode, which with no dropout changes nothing.
    if not isinstance(has_biases, bool):  # a packed sequence, whose arguments are one later
        return fused(*args[:6], args[6] if args[7] else 0.0, True, args[8])
    dropout = dropout if training else 0.0
    settings = (has_biases, layers, dropout, True, both_ways, batch_first)
    if both_ways or len(weights) != layers * (4 if has_biases else 2):  # or with projections
        return fused(x, hidden, weights, *settings)
    is_lstm, states = fused is torch.lstm, tape.states
    start = list(hidden) if is_lstm else [hidden]
    if states is not None:
        start = [states.take(part) for part in start]
    lengths = states.lengths if states else None
    rows = x if batch_first else x.transpose(0, 1)
    may_fuse = tape.units == 1 and lengths is None and not tape.invariant
    if may_fuse or not tape.applies(rows.shape[:-1], *weights):
        with torch.autocast(x.device.type, enabled=False):
            first = [part.to(weights[0].dtype) for part in start]
            return fused(x.to(first[0].dtype), first if is_lstm else first[0], weights, *settings)

    ends, size = [], len(weights) // layers
    for layer in range(layers):
        own: list[Any] = [*weights[layer * size :][:size], None, None]
        w_input, w_hidden, b_input, b_hidden = own[:4]
        rows = nn.functional.dropout(rows, dropout) if layer and dropout else rows
        gates = linear(tape, rows, w_input, b_input)
        steps = _unrolled(tape, gates, [part[layer] for part in start], w_hidden, b_hidden)
        rows = torch.stack([state[0] for state in steps], 1)
        ends.append(steps[-1] if lengths is None else _at(steps, lengths))
    last = [torch.stack(parts) for parts in zip(*ends, strict=True)]
    if states is not None and lengths is not None:
        states.final += [part.transpose(0, 1).flatten(1) for part in last]
    return rows if batch_first else rows.transpose(0, 1), *last


def _unrolled(
    tape: Tape, gates: Tensor, start: State, weight: Tensor, bias: Tensor | None
) -> list[State]:
    """The state after each token, given the input's share of the gates, (rows, time, gates)."""
    states = [start]
    inputs: list[Tensor] = []

    def outer(grad: Tensor) -> Outer:
        return Outer(grad, tape.by_unit(torch.stack(inputs, 1)).to(grad.dtype))

    is_lstm, gates = len(start) == 2, gates.to(weight.dtype)
    offset = weight.new_zeros(len(weight)) if bias is None else bias.detach()
    # Whatever is added to the state's product has that product's gradient.
    added = gates + offset if is_lstm else offset.expand_as(gates).clone()
    added = tape.tap(added, (weight, outer), (bias, time_sum))
    matrix = weight.detach().T.contiguous()
    with torch.autocast(gates.device.type, enabled=False):
        for from_input, term in zip(gates.unbind(1), added.unbind(1), strict=True):
            state = [part.to(weight.dtype) for part in states[-1]]
            inputs.append(state[0].detach())
            mixed = torch.addmm(term, state[0], matrix)
            states.append(_lstm(mixed, state) if is_lstm else _gru(from_input, mixed, state))
    return states[1:]


def _lstm(gates: Tensor, state: State) -> State:
    write, keep, new, show = gates.chunk(4, 1)
    cell = torch.addcmul(keep.sigmoid() * state[1], write.sigmoid(), new.tanh())
    return [show.sigmoid() * cell.tanh(), cell]


def _gru(from_input: Tensor, from_state: Tensor, state: State) -> State:
    sizes = [2 * state[0].shape[1], state[0].shape[1]]
    (gates, new), (more, recalled) = from_input.split(sizes, 1), from_state.split(sizes, 1)
    reset, keep = (gates + more).sigmoid().chunk(2, 1)
    return [torch.addcmul(new, reset, recalled).tanh().lerp(state[0], keep)]


def _at(steps: Sequence[State], lengths: Tensor) -> State:
    rows = torch.arange(len(lengths), device=lengths.device)
    return [torch.stack(part)[lengths - 1, rows] for part in zip(*steps, strict=True)]
