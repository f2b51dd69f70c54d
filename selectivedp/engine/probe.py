"""Finding out, on made-up tokens, whether and how a model can be clipped by unit."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from selectivedp.engine.batching import Row
from selectivedp.engine.calls import Causal, Classifier, Seq2Seq, caller_for
from selectivedp.engine.precision import Precision, Weights
from selectivedp.engine.rules import RULES
from selectivedp.engine.tape import Tape
from selectivedp.engine.unit_gradients import Outer, Piece, Pieces
from selectivedp.errors import UnsupportedModelError

_FIRST, _SECOND, _LONGER = [3, 4, 5, 6, 7], [8, 9, 10, 11, 12], [7, 3, 6, 4, 5, 9, 8]
_CHANGED, _SHARED = [3, 4, 5, 9, 8], 3  # it leaves the first row after three tokens
_NEAR_ZERO = 16  # a mean logit, below which bfloat16 has steps of at most 1/16


class Findings(NamedTuple):
    """`head` is the output layer, if its output, plus any `offset`, is the logits.

    `slow` parameters have no rule.
    """

    call: Causal
    head: nn.Linear | None
    offset: Tensor | None
    position_biases: set[Tensor]
    logits_are_centred: bool
    slow: list[str]

    def weights(self, precision: Precision) -> Weights:
        skipped = None if self.head is None else self.head.weight
        return Weights(
            precision, skipped, self.offset, self.position_biases, self.logits_are_centred
        )


def probe(model: Any, parameters: dict[str, Tensor], precision: Precision) -> Findings:
    """Refuse a model in which one example can affect another, or the padding its example."""
    for name, module in model.named_modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            raise _refusal(model, f"its layer {name} ({type(module).__name__}) mixes examples")
    if not parameters:
        raise _refusal(model, "it has no trainable parameter")
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    call, tokens = caller_for(model), vocabulary_size(model)
    first, second, longer, changed = (
        call.made_up([token % tokens for token in ids])
        for ids in (_FIRST, _SECOND, _LONGER, _CHANGED)
    )
    logits, head = _forward(call, [first, second])
    if isinstance(call, Classifier | Seq2Seq):
        other, _ = _forward(call, [first, longer], training=False)
        kept, _ = _forward(call, [first, second], training=False)
        differs = _differ(kept[0], other[0]) and "depends on other examples or on its padding"
    else:
        other, _ = _forward(call, [changed, longer._replace(inputs=longer.inputs[:5], targets=[])])
        differs = _differ(logits[0, :_SHARED], other[0]) and (
            "depends on other examples or on later tokens"
        )
    for name, buffer in model.named_buffers():
        if name in buffers and not torch.equal(buffer, buffers[name]):
            raise _refusal(model, f"its buffer {name} keeps statistics of the data")
    if differs:
        raise _refusal(model, f"its output {differs}")
    layers = model.named_modules()
    biases = {layer.weight for name, layer in layers if name.endswith("relative_attention_bias")}
    biases |= {
        p for name, p in parameters.items() if "relative_attention_bias" in name
    }  # if sharded
    is_centred = bool(logits.float().mean(-1).abs().max() < _NEAR_ZERO)
    findings = Findings(call, head, _offset(model) if head else None, biases, is_centred, [])
    return findings._replace(slow=_without_rule(findings, parameters, [first, second], precision))


def vocabulary_size(model: Any) -> int:
    """How many token ids the model reads."""
    if hasattr(model, "get_input_embeddings"):
        return len(model.get_input_embeddings().weight)
    sizes = [len(layer.weight) for layer in model.modules() if isinstance(layer, nn.Embedding)]
    return sizes[0] if sizes else 2


def _offset(model: Any) -> Tensor | None:
    """The constant that BART and its kin add to their output layer's result."""
    named = (b for name, b in model.named_buffers() if name.endswith("final_logits_bias"))
    return next(named, None)


def _differ(expected: Tensor, found: Tensor) -> bool:
    tolerance = max(1e-4, 8 * torch.finfo(expected.dtype).eps)
    return bool((expected - found[: len(expected)]).abs().max() > tolerance * expected.abs().max())


def _forward(
    call: Causal, rows: list[Row], training: bool = True
) -> tuple[Tensor, nn.Linear | None]:
    """The logits in the model's own precision, and the linear layer that gave them, if one did.

    Dropout is the same each time for one shape; for two shapes it must be off.
    """
    seen: list[tuple[nn.Module, Tensor, Tensor]] = []
    modes = {layer: layer.training for layer in call.model.modules()}
    hooks = [
        layer.register_forward_hook(lambda *args: seen.append((*args[::2], args[2].clone())))
        for layer in modes
        if type(layer) is nn.Linear and not layer._forward_hooks
    ]
    try:
        for layer in modes:
            layer.training &= training
        with torch.random.fork_rng([call.device] * (call.device.type == "cuda")), torch.no_grad():
            logits, _ = call(rows, None)
    finally:
        for layer, mode in modes.items():
            layer.training = mode
        for hook in hooks:
            hook.remove()
    offset = _offset(call.model)

    def gave(output: Tensor, copy: Tensor) -> bool:
        if offset is None:
            return output is logits and logits.equal(copy)
        return copy.shape == logits.shape and logits.equal(copy + offset)

    head: Any = next((layer for layer, *outputs in seen if gave(*outputs)), None)
    if offset is not None and head is not call.model.get_output_embeddings():
        head = None  # within an adapter that adds nothing yet, so only the values are equal
    uses = sum(layer.weight is head.weight for layer, _, _ in seen) if head else 0
    return logits, head if uses == 1 else None


def _without_rule(
    findings: Findings, parameters: dict[str, Tensor], rows: list[Row], precision: Precision
) -> list[str]:
    """Parameters that no rule covers, or whose rule credits the first row's loss to the second."""
    tape = Tape(RULES, findings.weights(precision), rows=2, units=2)
    pieces: Pieces = {}
    with torch.enable_grad(), tape:
        output, _ = findings.call(rows, precision.dtype)
    gradient = torch.zeros_like(output)
    gradient[0] = torch.arange(output.shape[-1], device=output.device).sin()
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
