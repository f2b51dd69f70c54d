"""The one place where gradients are clipped, summed, noised and divided."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from selectivedp.engine.batching import Examples, micro_batches, to_rows
from selectivedp.engine.forward import tuned
from selectivedp.engine.probe import probe
from selectivedp.engine.randomness import Entropy
from selectivedp.engine.step import Step, Totals
from selectivedp.errors import InputError


@dataclass(frozen=True)
class Privacy:
    """Clip each unit to `max_grad_norm`; add noise of deviation `noise_multiplier` times that."""

    max_grad_norm: float
    noise_multiplier: float
    entropy: Entropy = field(default_factory=Entropy)

    def __post_init__(self) -> None:
        if not 0 < self.max_grad_norm < math.inf:
            raise InputError(f"max_grad_norm must be a positive number, not {self.max_grad_norm}")
        if not 0 <= self.noise_multiplier < math.inf:
            raise InputError(f"noise_multiplier must be 0 or more, not {self.noise_multiplier}")


class Engine:
    """Gradients of a causal model's summed cross-entropy, clipped exactly by privacy unit.

    `bf16` runs matrix products in bfloat16. `micro_batch_tokens` bounds a forward pass, and by
    default follows from the model's size and the device. Both change nothing but rounding.
    """

    def __init__(
        self, model: nn.Module, *, bf16: bool = False, micro_batch_tokens: int | None = None
    ) -> None:
        self.model = model
        self.parameters: dict[str, Tensor] = {
            name: p for name, p in model.named_parameters() if p.requires_grad
        }
        self._dtype = torch.bfloat16 if bf16 else None
        with tuned(model):
            self._head_layer, self.slow_parameters = probe(model, self.parameters, self._dtype)
        self.device = next(iter(self.parameters.values())).device
        self._budget = micro_batch_tokens or self._affordable_tokens()
        self._totals: Totals = {}

    def gradient(
        self, units: Sequence[Examples], divisor: float, privacy: Privacy | None
    ) -> dict[str, Tensor]:
        """(sum of the units' clipped gradients + noise) / divisor, by parameter name.

        Adding or removing a unit moves the sum by at most `max_grad_norm`. With no `privacy`
        it is the plain sum. The next call reuses the returned tensors.
        """
        totals = self._totals = self._totals or self._new_totals()
        torch._foreach_zero_(list(totals.values()))
        with self._step() as step:
            if privacy is None:
                step.add_plain(to_rows([example for unit in units for example in unit]), totals)
            elif self.slow_parameters:
                for unit in filter(None, map(to_rows, units)):
                    step.add_clipped([unit], privacy.max_grad_norm, totals)
            else:
                for group in micro_batches([to_rows(unit) for unit in units], self._budget):
                    step.add_clipped(group, privacy.max_grad_norm, totals)
        for total in totals.values():
            if privacy is not None and privacy.noise_multiplier > 0:
                privacy.entropy.add_noise(total, privacy.noise_multiplier * privacy.max_grad_norm)
            total.div_(divisor)
        return dict(zip(self.parameters, totals.values(), strict=True))

    def loss(self, examples: Examples) -> tuple[float, int]:
        """The summed cross-entropy and the number of targets. Not private."""
        with self._step() as step:
            return step.loss(to_rows(examples))

    @contextmanager
    def _step(self) -> Iterator[Step]:
        with tuned(self.model), torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            parameters = list(self.parameters.values())
            yield Step(self.model, parameters, self._head_layer, self._dtype, self._budget)

    def _new_totals(self) -> Totals:
        return {
            p: p.new_empty(p.shape, dtype=torch.promote_types(p.dtype, torch.float32))
            for p in self.parameters.values()
        }

    def _affordable_tokens(self) -> int:
        """A token holds about three values for each row and column of each weight."""
        weights = [p for p in self.model.parameters() if p.dim() == 2]
        size = (self._dtype or weights[0].dtype).itemsize
        per_token = 3 * size * sum(sum(p.shape) for p in weights)
        if self.device.type != "cuda":
            return max(64, min(2048, (3 << 30) // per_token))
        # The gradient, Adam's two moments and one unit's gradient are still to come.
        state = 16 * sum(p.numel() for p in self.parameters.values())
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        free = torch.cuda.mem_get_info(self.device)[0] + cached - state
        return max(64, min(32768, free // 2 // per_token))


def clipped_gradient_sum(
    model: nn.Module, units: Sequence[Examples], max_grad_norm: float
) -> dict[str, Tensor]:
    """The sum of the units' gradients, each clipped to `max_grad_norm`, with no noise.

    A unit is a list of unpadded examples, each a dict of `input_ids` and `labels`, and its loss
    is the sum of their summed cross-entropies. A non-finite gradient counts as zero.
    """
    return Engine(model).gradient(units, 1.0, Privacy(max_grad_norm, 0.0))
