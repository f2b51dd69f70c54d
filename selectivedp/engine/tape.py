"""Recording the operations that use trainable parameters, by the rules in `rules`.

A rule computes its operation from detached parameters, and keeps what it needs to turn the
output's gradient into each unit's gradient. Whatever autograd still finds for a parameter
therefore came by a way that has no rule: nothing can be missed, and no `forward` is touched.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.overrides import TorchFunctionMode

from selectivedp.engine.head import centred
from selectivedp.engine.states import States
from selectivedp.engine.unit_gradients import Piece, Pieces

_Maker = Callable[[Tensor], Piece]


class Weights:
    """Detached parameters in the type that matrix products use.

    A trained one is cast once a step, and any other only when it has changed. A linear layer with
    the weight `skipped` returns its input, and `offset` is not added to that: the caller finishes.
    `position_biases` are the embeddings that hold T5's relative position biases.
    """

    def __init__(
        self,
        dtype: torch.dtype | None,
        skipped: Tensor | None,
        offset: Tensor | None,
        position_biases: Collection[Tensor],
    ) -> None:
        self.dtype, self.position_biases = dtype, position_biases
        self.skipped, self.offset = skipped, offset
        self._casts: dict[Tensor, tuple[int, Tensor]] = {}
        self._lenders: dict[Tensor, Weights] = {}

    def __getitem__(self, parameter: Tensor) -> Tensor:
        """The skipped weight is centred, and padded for the matrix units."""
        if self.dtype is None:
            return parameter.detach()
        if parameter in self._lenders:
            return self._lenders[parameter][parameter]
        if self._casts.get(parameter, (-1,))[0] != parameter._version:
            is_head = parameter is self.skipped
            cast = (
                centred(parameter, self.dtype, 64) if is_head else parameter.detach().to(self.dtype)
            )
            self._casts[parameter] = parameter._version, cast
        return self._casts[parameter][1]

    def borrow(self, parameters: Collection[Tensor], lender: "Weights") -> None:
        """Use another model's casts of the parameters that the two share."""
        self._lenders = dict.fromkeys(parameters, lender)

    def end_step(self) -> None:
        self._casts = {p: cast for p, cast in self._casts.items() if not p.requires_grad}


class Tape(TorchFunctionMode):
    """Records one forward pass over `rows` rows that belong to `units` units.

    If `invariant`, each row is rounded as it would be in any other pass. `masks_padding` says that
    the model is told which tokens are padding.
    """

    def __init__(
        self,
        rules: Mapping[Any, Callable[..., Any]],
        weights: Weights,
        rows: int,
        units: int,
        states: States | None = None,
        invariant: bool = False,
        masks_padding: bool = False,
    ) -> None:
        super().__init__()
        self._rules = rules
        self.weights, self.rows, self.units, self.states = weights, rows, units, states
        self.invariant, self.masks_padding = invariant, masks_padding
        self.position_bias: tuple[Tensor, Tensor, Tensor] | None = None  # values, ids, weight
        self._anchor, self._pieces = torch.zeros((), requires_grad=True), Pieces()
        self._last: tuple[Tensor, int, Tensor] | None = None

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        rule = self._rules.get(func)
        output = rule(self, *args, **kwargs) if rule else None
        return func(*args, **kwargs) if output is None else output

    def __exit__(self, *error: Any) -> None:
        self._last = None  # the graph holds the tape, so holding on would keep both for ever
        super().__exit__(*error)

    def replay(self) -> "Tape":
        """A tape for computing part of this pass again."""
        return Tape(
            self._rules,
            self.weights,
            self.rows,
            self.units,
            self.states,
            self.invariant,
            self.masks_padding,
        )

    def backward(
        self, output: Tensor, gradient: Tensor, parameters: Sequence[Tensor], pieces: Pieces
    ) -> dict[Tensor, Tensor]:
        """Add the rules' results to `pieces`; return the rest, which is summed over units."""
        self._pieces = pieces
        if not output.requires_grad:
            return {}
        found = torch.autograd.grad(
            output, [*parameters, self._anchor], gradient, allow_unused=True
        )
        return {p: grad for p, grad in zip(parameters, found, strict=False) if grad is not None}

    def flat(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        """`x` as a matrix of this type. Queries, keys and values share one copy."""
        last = self._last
        if last is None or last[0] is not x or (last[1], last[2].dtype) != (x._version, dtype):
            last = self._last = x, x._version, x.reshape(-1, x.shape[-1]).to(dtype)
        return last[2]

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
        """Make each parameter's piece when the gradient of `output`, a new tensor, arrives."""
        trained = [(p, make) for p, make in makers if p is not None and p.requires_grad]
        if not (trained and torch.is_grad_enabled() and output.numel()):
            return output

        def arrive(grad: Tensor) -> None:
            while trained:  # what no piece holds is then free for the rest of the backward pass
                parameter, make = trained.pop()
                self._pieces.setdefault(parameter, []).append(make(self.by_unit(grad)))

        return _Tap.apply(output, self._anchor, arrive)


class _Tap(torch.autograd.Function):
    """The identity. Asking for the anchor's gradient makes autograd visit every tap."""

    @staticmethod
    def forward(ctx: Any, output: Tensor, anchor: Tensor, arrive: Any) -> Tensor:
        ctx.arrive = arrive
        ctx.mark_dirty(output)  # so that it is no view, and the model may write to it
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        ctx.arrive(grad)
        ctx.arrive = None
        return grad, None, None
