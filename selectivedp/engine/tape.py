"""Recording the operations that use trainable parameters, by the rules in `rules`.

A rule computes its operation from detached parameters, and keeps what it needs to turn the
output's gradient into each unit's gradient. Whatever autograd still finds for a parameter
therefore came by a way that has no rule: nothing can be missed, and no `forward` is touched.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from selectivedp.engine.precision import Weights, is_half
from selectivedp.engine.states import States
from selectivedp.engine.unit_gradients import Piece, Pieces

_Maker = Callable[..., Piece]
_CASTS = {Tensor.to, Tensor.type_as}
_NEED_ONE_TYPE = {
    *(F.linear, F.layer_norm, F.rms_norm, F.conv1d, F.grouped_mm, torch._grouped_mm),
    *(torch.addmm, torch.bmm, torch.mm, torch.matmul, Tensor.matmul),
}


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
        if output is not None:
            return output
        is_offset = bool(args) and args[0] is self.weights.offset  # which is known by its identity
        if self.weights.precision.widens and not is_offset:
            return _in_float32(func, args, kwargs)
        return func(*args, **kwargs)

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

    def tap(
        self, output: Tensor, *makers: tuple[Tensor | None, _Maker], reads: Tensor | None = None
    ) -> Tensor:
        """Make each parameter's piece when the gradient of `output`, a new tensor, arrives.

        A maker gets that gradient by unit, and then what the operation `reads`, if that is given.
        Autograd keeps the latter, so that a checkpointed block need not.
        """
        trained = [(p, make) for p, make in makers if p is not None and p.requires_grad]
        if not (trained and torch.is_grad_enabled() and output.numel()):
            return output

        def arrive(*tensors: Tensor) -> None:
            while trained:  # what no piece holds is then free for the rest of the backward pass
                parameter, make = trained.pop()
                self._pieces.setdefault(parameter, []).append(make(*map(self.by_unit, tensors)))

        saved = () if reads is None else (reads.detach(),)
        return _Tap.apply(output, self._anchor, arrive, saved)


def _in_float32(func: Any, args: Sequence[Any], kwargs: Any) -> Any:
    """Call it with half-precision weights widened, and with no activation cast to their type."""
    if func in _NEED_ONE_TYPE:
        args = [arg.float() if isinstance(arg, Tensor) and is_half(arg) else arg for arg in args]
    output = func(*args, **kwargs)
    if func in _CASTS and is_half(output):
        return args[0].to(output.device, torch.float32)
    return output


class _Tap(torch.autograd.Function):
    """The identity. Asking for the anchor's gradient makes autograd visit every tap."""

    @staticmethod
    def forward(ctx: Any, output: Tensor, anchor: Tensor, arrive: Any, saved: Any) -> Tensor:
        ctx.arrive = arrive
        ctx.save_for_backward(*saved)
        ctx.mark_dirty(output)  # so that it is no view, and the model may write to it
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        ctx.arrive(grad, *ctx.saved_tensors)
        ctx.arrive = None
        return grad, None, None, None
