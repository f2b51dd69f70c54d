"""Recording the operations that use trainable parameters, by the rules in `rules`.

A rule computes its operation from detached parameters, and keeps what it needs to turn the
output's gradient into each unit's gradient. Whatever autograd still finds for a parameter
therefore came by a way that has no rule: nothing can be missed, and no `forward` is touched.
"""

import copy
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge, get_gradient_edge
from torch.nn import Parameter
from torch.overrides import TorchFunctionMode

from selectivedp.engine.head import centred
from selectivedp.engine.recurrence import States
from selectivedp.engine.rules import RULES
from selectivedp.engine.unit_gradients import Piece, Pieces

_Maker = Callable[[Tensor], Piece]


class Weights:
    """Detached parameters in the type that matrix products use.

    A trained one is cast once a step, and any other only when it has changed. A linear layer with
    the weight `skipped` returns its input, for the caller to finish. `position_biases` are the
    embeddings that hold T5's relative position biases.
    """

    def __init__(
        self,
        dtype: torch.dtype | None,
        skipped: Tensor | None,
        position_biases: Collection[Tensor],
    ) -> None:
        self.dtype, self.skipped, self.position_biases = dtype, skipped, position_biases
        self._casts: dict[Tensor, tuple[int, Tensor]] = {}

    def __getitem__(self, parameter: Tensor) -> Tensor:
        """The skipped weight is centred, and padded for the matrix units."""
        if self.dtype is None:
            return parameter.detach()
        if self._casts.get(parameter, (-1,))[0] != parameter._version:
            is_head = parameter is self.skipped
            cast = (
                centred(parameter, self.dtype, 64) if is_head else parameter.detach().to(self.dtype)
            )
            self._casts[parameter] = parameter._version, cast
        return self._casts[parameter][1]

    def end_step(self) -> None:
        self._casts = {p: cast for p, cast in self._casts.items() if not p.requires_grad}


class Tape(TorchFunctionMode):
    """Records one forward pass over `rows` rows that belong to `units` units."""

    def __init__(
        self, weights: Weights, rows: int, units: int, states: States | None = None
    ) -> None:
        super().__init__()
        self.weights, self.rows, self.units, self.states = weights, rows, units, states
        self.position_bias: tuple[Tensor, Tensor, Tensor] | None = None  # values, ids, weight
        self._taps: list[tuple[GradientEdge, list[tuple[Tensor, _Maker]]]] | None = []

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        rule = RULES.get(func)
        output = rule(self, *args, **kwargs) if rule else None
        return func(*args, **kwargs) if output is None else output

    def replay(self) -> "Tape":
        """A tape that computes as this one does, and records nothing."""
        tape = copy.copy(self)
        tape._taps = None
        return tape

    def backward(
        self, output: Tensor, gradient: Tensor, parameters: Sequence[Tensor], pieces: Pieces
    ) -> dict[Tensor, Tensor]:
        """Add the rules' results to `pieces`; return the rest, which is summed over units."""
        taps, self._taps = self._taps or [], None
        if not output.requires_grad:
            return {}
        inputs: list[Any] = [*parameters, *(edge for edge, _ in taps)]
        found = list(torch.autograd.grad(output, inputs, gradient, allow_unused=True))
        while taps:  # each gradient and input is freed here, unless its piece holds it
            grad, (_, makers) = found.pop(), taps.pop()
            for parameter, make in makers if grad is not None else ():
                pieces.setdefault(parameter, []).append(make(self.by_unit(grad)))
        return {p: grad for p, grad in zip(parameters, found, strict=True) if grad is not None}

    def by_unit(self, tensor: Tensor) -> Tensor:
        return tensor.detach().reshape(self.units, -1, tensor.shape[-1])

    def applies(self, rows: torch.Size, *parameters: Tensor | None) -> bool:
        """Whether these are plain parameters, and leading dimensions `rows` split by unit."""
        if not all(p is None or isinstance(p, Parameter) for p in parameters):
            return False
        if self.units == 1:
            return True
        flattened = len(rows) == 1 and rows[0] > 0 and rows[0] % self.rows == 0
        return flattened or rows[:1] == (self.rows,)

    def tap(self, output: Tensor, *makers: tuple[Tensor | None, _Maker]) -> Tensor:
        """`output` must not be a view: writing to a view in place would bypass its edge."""
        trained = [(p, make) for p, make in makers if p is not None and p.requires_grad]
        if trained and torch.is_grad_enabled() and output.numel():
            if not output.requires_grad:
                output = output.requires_grad_().clone()
            if self._taps is not None:
                self._taps.append((get_gradient_edge(output), trained))
        return output
