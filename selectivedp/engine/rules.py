"""One small rule for each operation that the engine takes over. None means it does not apply."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.nn import functional as F

from selectivedp.engine import invariance, recurrence
from selectivedp.engine.frozen import converted_product
from selectivedp.engine.matmul import product
from selectivedp.engine.summing import widened
from selectivedp.engine.tape import Tape
from selectivedp.engine.unit_gradients import Outer, Piece, formed_in_float32, is_thin, time_sum
from selectivedp.errors import UnsupportedModelError


def _matmul(
    tape: Tape, x: Tensor, weight: Tensor, bias: Tensor | None, linear: bool = True
) -> Tensor | None:
    if weight.dim() != 2 or not tape.applies(x.shape[:-1], weight, bias):
        return None
    weights = tape.weights
    flat = tape.flat(x, weights.dtype_of(weight))
    offset = None if bias is None else weights[bias]

    def matrix() -> Tensor:
        return weights[weight].T if linear else weights[weight]

    if weights.is_cast_at_each_use(weight):
        output = converted_product(flat, matrix, offset)
    else:
        output = product(flat, matrix(), offset)

    def piece(grad: Tensor, inputs: Tensor) -> Piece:
        outer = Outer(grad, inputs) if linear else Outer(inputs, grad)
        return formed_in_float32(outer) if is_thin(weight.shape) else outer

    output = tape.tap(output, (weight, piece), (bias, _bias), reads=flat)
    return output.view(*x.shape[:-1], output.shape[-1])


def _bias(grad: Tensor, inputs: Tensor) -> Tensor:
    return time_sum(grad)


def _linear(tape: Tape, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    return input if weight is tape.weights.skipped else _matmul(tape, input, weight, bias)


def _add(tape: Tape, input: Tensor, other: Any, **options: Any) -> Tensor | None:
    return input if other is tape.weights.offset else None


def _addmm(tape: Tape, *args: Any, **options: Any) -> Tensor | None:
    """GPT-2's Conv1D."""
    if options or len(args) != 3 or args[0].shape != args[2].shape[1:]:
        return None
    return _matmul(tape, args[1], args[2], args[0], linear=False)


def _embedding(
    tape: Tape,
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor | None:
    if max_norm is not None or scale_grad_by_freq:
        raise UnsupportedModelError(
            "an Embedding with max_norm or scale_grad_by_freq mixes examples, "
            "so it cannot be trained privately"
        )
    if weight in tape.weights.position_biases and input.dim() == 2 and padding_idx is None:
        tape.position_bias = _widened(tape, F.embedding(input, weight)), input, weight
        return tape.position_bias[0]
    shared = input.dim() == 2 and len(input) == 1  # positions, which every row will add
    ids = input.expand(tape.rows, -1) if shared and tape.units > 1 else input
    if not tape.applies(ids.shape, weight):
        return None

    def outer(grad: Tensor) -> Outer:
        rows = ids.reshape(tape.units, -1).long()
        if padding_idx is not None:
            grad = grad.masked_fill((rows == padding_idx % len(weight))[..., None], 0)
        return Outer(rows, grad)

    output = _widened(tape, F.embedding(ids.reshape(-1), weight.detach()))
    return tape.tap(output, (weight, outer)).view(*ids.shape, -1)


def _widened(tape: Tape, stored: Tensor) -> Tensor:
    """Values of a weight, in float32 if the step widens its weights."""
    return widened(stored) if tape.weights.precision.widens else stored


def _permute(tape: Tape, input: Tensor, *dims: Any, **options: Any) -> Tensor | None:
    """T5 turns its position bias from (query, key, head) to (head, query, key)."""
    if tape.position_bias and input is tape.position_bias[0] and dims in ((2, 0, 1), ([2, 0, 1],)):
        tape.position_bias = input.permute(2, 0, 1), *tape.position_bias[1:]
        return tape.position_bias[0]
    return None


def _unsqueeze(tape: Tape, input: Tensor, *dims: Any, **options: Any) -> Tensor | None:
    """Then it adds a batch dimension of 1. Here each row gets a copy, and so its own gradient."""
    if not (tape.position_bias and input is tape.position_bias[0] and dims == (0,)):
        return None
    _, ids, weight = tape.position_bias
    if input.shape != (weight.shape[1], *ids.shape) or not weight.requires_grad:
        return None

    def formed(grad: Tensor) -> Tensor:
        by_pair = time_sum(grad.view(tape.units, -1, len(input), ids.numel()))
        total = by_pair.new_zeros(tape.units, *weight.T.shape)
        return total.index_add_(2, ids.flatten(), by_pair).mT

    return tape.tap(input.detach().repeat(tape.rows, 1, 1, 1), (weight, formed))


def _norm(
    tape: Tape, norm: Callable[..., Tensor], x: Tensor, weight: Tensor | None, bias: Tensor | None
) -> Tensor | None:
    """`norm(x, weight, bias)` is `norm(x) * weight + bias`, with vectors for parameters."""
    if weight is None or weight.shape != x.shape[-1:]:
        return None
    if not tape.applies(x.shape[:-1], weight, bias):
        return None
    flat = x.reshape(-1, x.shape[-1])
    offset = None if bias is None else _widened(tape, bias.detach())
    output = norm(flat, _widened(tape, weight.detach()), offset)

    def scale(grad: Tensor, inputs: Tensor) -> Tensor:
        return time_sum(grad * norm(inputs))

    return tape.tap(output, (weight, scale), (bias, _bias), reads=flat).view(x.shape)


def _layer_norm(
    tape: Tape,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor | None:
    def norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        return F.layer_norm(x, normalized_shape, weight, bias, eps)

    return _norm(tape, norm, input, weight, bias)


def _mul(tape: Tape, *args: Any, **options: Any) -> Tensor | None:
    """The last step of an RMS norm."""
    if options or len(args) != 2 or not all(isinstance(arg, Tensor) for arg in args):
        return None
    weight, x = args if isinstance(args[0], Parameter) else args[::-1]

    def norm(x: Tensor, weight: Tensor | None = None, bias: None = None) -> Tensor:
        return x if weight is None else weight * x

    return _norm(tape, norm, x, weight, None) if x.dim() > 1 else None


RULES: dict[Any, Callable[..., Any]] = {
    F.linear: _linear,
    Tensor.add: _add,
    torch.addmm: _addmm,
    F.embedding: _embedding,
    Tensor.permute: _permute,
    Tensor.unsqueeze: _unsqueeze,
    F.layer_norm: _layer_norm,
    torch.mul: _mul,
    Tensor.mul: _mul,
    Tensor.__mul__: _mul,
    F.scaled_dot_product_attention: invariance.attention,
    F.softmax: invariance.softmax,
    torch.softmax: invariance.softmax,
    Tensor.softmax: invariance.softmax,
    torch.lstm: partial(recurrence.rule, torch.lstm, _matmul),
    torch.gru: partial(recurrence.rule, torch.gru, _matmul),
}
