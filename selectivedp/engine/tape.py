"""Recording the operations that use trainable parameters, one small rule an operation.

A rule computes its operation from detached parameters, and keeps what it needs to turn the
output's gradient into each unit's gradient. Whatever autograd still finds for a parameter
therefore came by a way that has no rule: nothing can be missed, and no `forward` is touched.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge, get_gradient_edge
from torch.nn import Parameter
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from selectivedp.engine.matmul import product
from selectivedp.engine.unit_gradients import Outer, Piece
from selectivedp.errors import UnsupportedModelError

Pieces = dict[Tensor, list[Piece]]
_Maker = Callable[[Tensor], Piece]


class Weights(dict[Tensor, Tensor]):
    """Detached parameters in the type that matrix products use, cast once a step."""

    def __init__(self, dtype: torch.dtype | None) -> None:
        super().__init__()
        self.dtype = dtype

    def __missing__(self, parameter: Tensor) -> Tensor:
        self[parameter] = parameter.detach().to(self.dtype or parameter.dtype)
        return self[parameter]


class Tape(TorchFunctionMode):
    """Records one forward pass over `rows` rows that belong to `units` units.

    A linear layer with the weight `skipped` returns its input, for the caller to finish.
    """

    def __init__(self, weights: Weights, rows: int, units: int, skipped: Tensor | None) -> None:
        super().__init__()
        self._weights, self._rows, self._units, self._skipped = weights, rows, units, skipped
        self._taps: list[tuple[GradientEdge, list[tuple[Tensor, _Maker]]]] = []

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        rule = _RULES.get(func)
        output = rule(self, *args, **kwargs) if rule else None
        return func(*args, **kwargs) if output is None else output

    def backward(
        self, output: Tensor, gradient: Tensor, parameters: Sequence[Tensor], pieces: Pieces
    ) -> dict[Tensor, Tensor]:
        """Add the rules' results to `pieces`; return the rest, which is summed over units."""
        if not output.requires_grad:
            return {}
        inputs: list[Any] = [*parameters, *(edge for edge, _ in self._taps)]
        found = torch.autograd.grad(output, inputs, gradient, allow_unused=True)
        for (_, makers), grad in zip(self._taps, found[len(parameters) :], strict=True):
            for parameter, make in makers if grad is not None else ():
                pieces.setdefault(parameter, []).append(make(self._by_unit(grad)))
        self._taps.clear()
        return {p: grad for p, grad in zip(parameters, found, strict=False) if grad is not None}

    def _by_unit(self, tensor: Tensor) -> Tensor:
        return tensor.detach().reshape(self._units, -1, tensor.shape[-1])

    def _applies(self, rows: torch.Size, *parameters: Tensor | None) -> bool:
        """Whether these are plain parameters, and leading dimensions `rows` split by unit."""
        if not all(p is None or isinstance(p, Parameter) for p in parameters):
            return False
        if self._units == 1:
            return True
        flattened = len(rows) == 1 and rows[0] > 0 and rows[0] % self._rows == 0
        return flattened or rows[:1] == (self._rows,)

    def _tap(self, output: Tensor, *makers: tuple[Tensor | None, _Maker]) -> Tensor:
        """`output` must not be a view: writing to a view in place would bypass its edge."""
        trained = [(p, make) for p, make in makers if p is not None and p.requires_grad]
        if trained and torch.is_grad_enabled() and output.numel():
            if not output.requires_grad:
                output = output.requires_grad_().clone()
            self._taps.append((get_gradient_edge(output), trained))
        return output

    def _matmul(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, linear: bool
    ) -> Tensor | None:
        if weight.dim() != 2 or not self._applies(x.shape[:-1], weight, bias):
            return None
        matrix = self._weights[weight]
        flat = x.reshape(-1, x.shape[-1]).to(matrix.dtype)
        offset = None if bias is None else self._weights[bias]
        output = product(flat, matrix.T if linear else matrix, offset)

        def outer(grad: Tensor) -> Outer:
            return Outer(grad, self._by_unit(flat)) if linear else Outer(self._by_unit(flat), grad)

        output = self._tap(output, (weight, outer), (bias, time_sum))
        return output.view(*x.shape[:-1], output.shape[-1])

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
        return input if weight is self._skipped else self._matmul(input, weight, bias, linear=True)

    def _addmm(self, *args: Any, **options: Any) -> Tensor | None:
        """GPT-2's Conv1D."""
        if options or len(args) != 3 or args[0].shape != args[2].shape[1:]:
            return None
        return self._matmul(args[1], args[2], args[0], linear=False)

    def _embedding(
        self,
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
        shared = input.dim() == 2 and len(input) == 1  # positions, which every row will add
        ids = input.expand(self._rows, -1) if shared and self._units > 1 else input
        if not self._applies(ids.shape, weight):
            return None

        def outer(grad: Tensor) -> Outer:
            rows = ids.reshape(self._units, -1).long()
            if padding_idx is not None:
                grad = grad.masked_fill((rows == padding_idx % len(weight))[..., None], 0)
            return Outer(rows, grad)

        output = self._tap(F.embedding(ids.reshape(-1), weight.detach()), (weight, outer))
        return output.view(*ids.shape, -1)

    def _norm(
        self, norm: Callable[..., Tensor], x: Tensor, weight: Tensor | None, bias: Tensor | None
    ) -> Tensor | None:
        """`norm(x, weight, bias)` is `norm(x) * weight + bias`, with vectors for parameters."""
        if weight is None or weight.shape != x.shape[-1:]:
            return None
        if not self._applies(x.shape[:-1], weight, bias):
            return None
        flat = x.reshape(-1, x.shape[-1])
        output = norm(flat, weight.detach(), None if bias is None else bias.detach())

        def scale(grad: Tensor) -> Tensor:
            return time_sum(grad * norm(self._by_unit(flat)))

        return self._tap(output, (weight, scale), (bias, time_sum)).view(x.shape)

    def _layer_norm(
        self,
        input: Tensor,
        normalized_shape: Sequence[int],
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        eps: float = 1e-5,
    ) -> Tensor | None:
        def norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
            return F.layer_norm(x, normalized_shape, weight, bias, eps)

        return self._norm(norm, input, weight, bias)

    def _mul(self, *args: Any, **options: Any) -> Tensor | None:
        """The last step of an RMS norm."""
        if options or len(args) != 2 or not all(isinstance(arg, Tensor) for arg in args):
            return None
        weight, x = args if isinstance(args[0], Parameter) else args[::-1]

        def norm(x: Tensor, weight: Tensor | None = None, bias: None = None) -> Tensor:
            return x if weight is None else weight * x

        return self._norm(norm, x, weight, None) if x.dim() > 1 else None


def time_sum(grad: Tensor) -> Tensor:
    """Each unit's gradient of a bias, from its output's (units, time, width)."""
    return grad.sum(1).to(torch.promote_types(grad.dtype, torch.float32))


_RULES: dict[Any, Callable[..., Tensor | None]] = {
    F.linear: Tape._linear,
    torch.addmm: Tape._addmm,
    F.embedding: Tape._embedding,
    F.layer_norm: Tape._layer_norm,
    torch.mul: Tape._mul,
    Tensor.mul: Tape._mul,
    Tensor.__mul__: Tape._mul,
}
