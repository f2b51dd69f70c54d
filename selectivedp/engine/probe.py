"""Finding out, on made-up tokens, whether and how a model can be clipped by unit."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from selectivedp.engine.forward import logits_of
from selectivedp.engine.tape import Pieces, Tape, Weights
from selectivedp.engine.unit_gradients import Outer, Piece
from selectivedp.errors import UnsupportedModelError

# The second batch changes the second row, and the first row after its third token.
_BATCHES = torch.tensor([[[3, 4, 5, 6, 7], [8, 9, 10, 11, 12]], [[3, 4, 5, 9, 8], [7, 3, 6, 4, 5]]])
_SHARED = 3


class Findings(NamedTuple):
    """`head` is the output layer, if its output is the logits. `slow` parameters have no rule."""

    head: nn.Linear | None
    slow: list[str]


def probe(model: Any, parameters: dict[str, Tensor], dtype: torch.dtype | None) -> Findings:
    """Refuse a model in which one example can affect another, or the padding its example."""
    for name, module in model.named_modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            raise _refusal(model, f"its layer {name} ({type(module).__name__}) mixes examples")
    has_head = hasattr(model, "get_output_embeddings") and model.get_output_embeddings() is not None
    if not has_head or model.config.is_encoder_decoder:
        raise _refusal(model, "it is not a causal language model")
    if not parameters:
        raise _refusal(model, "it has no trainable parameter")

    device = next(iter(parameters.values())).device
    first, second = _BATCHES.to(device) % len(model.get_input_embeddings().weight)
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    logits, head = _forward(model, first)
    other, _ = _forward(model, second)
    for name, buffer in model.named_buffers():
        if name in buffers and not torch.equal(buffer, buffers[name]):
            raise _refusal(model, f"its buffer {name} keeps statistics of the data")
    kept, changed = logits[0, :_SHARED], other[0, :_SHARED]
    if (kept - changed).abs().max() > 1e-4 * kept.abs().max():
        raise _refusal(model, "a token's output depends on other examples or on later tokens")
    return Findings(head, _without_rule(model, parameters, first, dtype, head))


def _forward(model: Any, inputs: Tensor) -> tuple[Tensor, nn.Linear | None]:
    """In the model's own precision, where rounding cannot be mistaken for mixing."""
    head = model.get_output_embeddings()
    seen: list[tuple[Tensor, Tensor]] = []
    with (
        torch.random.fork_rng([inputs.device] if inputs.is_cuda else []),  # the same dropout twice
        head.register_forward_hook(
            lambda _, __, output: seen.append((output, output.clone())), prepend=True
        ),
        torch.no_grad(),
    ):
        logits = logits_of(model, inputs, None)
    plain = type(head) is nn.Linear and len(seen) == 1 and seen[0][0] is logits
    return logits, head if plain and torch.equal(*seen[0]) else None


def _without_rule(
    model: Any,
    parameters: dict[str, Tensor],
    inputs: Tensor,
    dtype: torch.dtype | None,
    head: nn.Linear | None,
) -> list[str]:
    """Parameters that no rule covers, or whose rule credits the first row's loss to the second."""
    tape = Tape(Weights(dtype), rows=2, units=2, skipped=None if head is None else head.weight)
    pieces: Pieces = {}
    with torch.enable_grad(), tape:
        output = logits_of(model, inputs, dtype)
    gradient = torch.zeros_like(output)
    gradient[0] = torch.arange(output.shape[-1]).sin()
    rest = tape.backward(output, gradient, list(parameters.values()), pieces)
    return [
        name
        for name, parameter in parameters.items()
        if parameter in rest or any(map(_in_second_unit, pieces.get(parameter, [])))
    ]


def _in_second_unit(piece: Piece) -> bool:
    return all(side[1].any() for side in (piece if isinstance(piece, Outer) else [piece]))


def _refusal(model: Any, reason: str) -> UnsupportedModelError:
    return UnsupportedModelError(f"{type(model).__name__} cannot be trained privately: {reason}")
