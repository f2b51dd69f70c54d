"""The precision in which a step computes, whatever the weights are stored in."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor, nn

from selectivedp.engine.head import centred
from selectivedp.engine.sharded import is_sharded

_MATRIX_UNIT = 64  # rows to which an output layer is padded
_MOST_CAST_BYTES = 1 << 30  # of frozen weights; more are cast at each use


def is_half(tensor: Tensor) -> bool:
    return tensor.dtype in (torch.bfloat16, torch.float16)


class Precision(NamedTuple):
    """How a step treats the types of the weights.

    Attributes:
        dtype: That of matrix products under mixed precision; else None.
        widens: Whether frozen half-precision weights are computed with in float32.
        keeps_casts: Whether a float32 weight's cast is kept until the weight changes.
        rounds_coarsely: Whether any activation is rounded to half precision.
    """

    dtype: torch.dtype | None = None
    widens: bool = False
    keeps_casts: bool = True
    rounds_coarsely: bool = False

    @classmethod
    def of(cls, model: nn.Module, bf16: bool) -> "Precision":
        """Without `bf16` a frozen half is widened, but for float16 on a GPU, where it is fast."""
        frozen = [weight for weight in model.parameters() if not weight.requires_grad]
        halves = list(filter(is_half, model.parameters()))
        cast_bytes = sum(2 * each.numel() for each in frozen if each.dtype == torch.float32)
        keeps_casts = cast_bytes <= _MOST_CAST_BYTES and not is_sharded(model)
        if bf16:
            return cls(torch.bfloat16, keeps_casts=keeps_casts, rounds_coarsely=True)
        is_slow = any(each.is_cpu or each.dtype == torch.bfloat16 for each in halves)
        if is_slow and not any(each.requires_grad for each in halves):
            return cls(widens=True, keeps_casts=keeps_casts)
        return cls(rounds_coarsely=bool(halves))


class Weights:
    """Detached parameters in the type that matrix products use.

    A trained one is cast once a step, and any other only when it has changed. A linear layer with
    the weight `skipped` returns its input, and `offset` is not added to that: the caller finishes.
    `position_biases` are the embeddings that hold T5's relative position biases.
    """

    def __init__(
        self,
        precision: Precision,
        skipped: Tensor | None,
        offset: Tensor | None,
        position_biases: Collection[Tensor],
        logits_are_centred: bool,
    ) -> None:
        self.precision, self.dtype = precision, precision.dtype
        self.skipped, self.offset, self.position_biases = skipped, offset, position_biases
        self._logits_are_centred = logits_are_centred
        self._casts: dict[Tensor, tuple[int, Tensor]] = {}
        self._lenders: dict[Tensor, Weights] = {}

    def __getitem__(self, parameter: Tensor) -> Tensor:
        """Under mixed precision the skipped weight is centred, and padded for the matrix units."""
        dtype, centres = self.dtype_of(parameter), self._centres(parameter)
        if not centres and (dtype == parameter.dtype or self.is_cast_at_each_use(parameter)):
            return parameter.detach().to(dtype)
        if parameter in self._lenders:
            return self._lenders[parameter][parameter]
        if self._casts.get(parameter, (-1,))[0] != parameter._version:
            weight = parameter.detach()
            cast = centred(weight, dtype, _MATRIX_UNIT) if centres else weight.to(dtype)
            self._casts[parameter] = parameter._version, cast
        return self._casts[parameter][1]

    def dtype_of(self, parameter: Tensor) -> torch.dtype:
        if self.precision.widens and is_half(parameter):
            return torch.float32
        return self.dtype or parameter.dtype

    def is_cast_at_each_use(self, parameter: Tensor) -> bool:
        """Whether keeping its cast would add up to a second copy of a large model."""
        if parameter is self.skipped or self.dtype_of(parameter) == parameter.dtype:
            return False
        return is_half(parameter) or not self.precision.keeps_casts

    def borrow(self, parameters: Collection[Tensor], lender: "Weights") -> None:
        """Use another model's casts of the parameters that the two share."""
        self._lenders = dict.fromkeys(parameters, lender)

    def end_step(self) -> None:
        kept = self._casts.items() if self.precision.keeps_casts else ()
        self._casts = {parameter: cast for parameter, cast in kept if not parameter.requires_grad}

    def _centres(self, parameter: Tensor) -> bool:
        if parameter is not self.skipped or self.dtype is None:
            return False
        is_ready = parameter.dtype == self.dtype and len(parameter) % _MATRIX_UNIT == 0
        return not (is_ready and self._logits_are_centred)
