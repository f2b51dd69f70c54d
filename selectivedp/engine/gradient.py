"""The one place where gradients are clipped, summed, noised and divided."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from selectivedp.engine.batching import Row, micro_batches
from selectivedp.engine.calls import Examples
from selectivedp.engine.clipping import clip_factors
from selectivedp.engine.forward import checkpointing_layers, swapped, tuned
from selectivedp.engine.invariance import true_float32
from selectivedp.engine.probe import probe
from selectivedp.engine.randomness import Entropy
from selectivedp.engine.step import Step, Totals
from selectivedp.engine.summing import widened
from selectivedp.errors import InputError, SelectiveDPError
from selectivedp.processes import Processes

_FEWEST_TOKENS = 16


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

    def clipped(self, rows: Tensor) -> Tensor:
        """Each row scaled down to `max_grad_norm` if it is longer, with non-finite values as 0."""
        rows = widened(rows).nan_to_num(0, 0, 0)
        return rows.mul_(clip_factors(rows.double().square().sum(1), self.max_grad_norm)[:, None])

    def add_noise(self, tensors: Iterable[Tensor]) -> None:
        if self.noise_multiplier > 0:
            self.entropy.add_noise(tensors, self.noise_multiplier * self.max_grad_norm)


class Score(NamedTuple):
    """The summed cross-entropy of some targets, and how many of them the model found likeliest."""

    loss: float
    targets: int
    correct: int


class Engine:
    """Gradients of a model's summed cross-entropy, clipped exactly by privacy unit.

    `bf16` runs matrix products in bfloat16. `micro_batch_tokens` bounds a forward pass; by default
    it follows from the model's size and the device, and it is halved if memory runs out. Both
    change nothing but rounding. `frozen` parameters are not trained by this engine. With several
    `processes`, each passes its own units, and all get the same result.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        bf16: bool = False,
        micro_batch_tokens: int | None = None,
        frozen: Collection[Tensor] = (),
        processes: Processes = Processes(),  # noqa: B008 (immutable)
    ) -> None:
        self.model, self.processes = model, processes
        self._frozen, self._dtype = set(frozen), torch.bfloat16 if bf16 else None
        self._half_precision = bf16 or any(p.dtype.itemsize < 4 for p in model.parameters())
        self._checkpointing = checkpointing_layers(model)
        with self._prepared():
            self.parameters: dict[str, Tensor] = {
                name: p for name, p in model.named_parameters() if p.requires_grad
            }
            self._findings = probe(model, self.parameters, self._dtype)
        self.slow_parameters, self.device = self._findings.slow, self._findings.call.device
        self._budget = micro_batch_tokens or self._affordable_tokens()
        self._weights = self._findings.weights(self._dtype)

    def gradient(
        self, units: Sequence[Examples], divisor: float, privacy: Privacy | None
    ) -> dict[str, Tensor]:
        """(sum of the units' clipped gradients + noise) / divisor, by parameter name.

        Args:
            units: the batch; each unit is a list of examples, as for `clipped_gradient_sum`.
            divisor: the expected batch size.
            privacy: the clip norm and the noise. With None, the result is the plain sum.

        Adding or removing a unit moves the sum by at most `max_grad_norm`, to within the float32
        rounding that docs/engine.md states. A unit whose own gradient is not finite counts as zero.
        """
        while (totals := self._summed(units, privacy)) is None:
            self._budget //= 2
        sums = {name: totals[parameter] for name, parameter in self.parameters.items()}
        return noised_mean(sums, divisor, privacy, self.processes)

    def score(self, examples: Examples) -> Score:
        """How well the model predicts the examples of all processes. Not private."""
        with self._step() as step:
            total = step.score(self._findings.call.rows(examples))
        self.processes.sum_(total)
        return Score(float(total[0]), int(total[1]), int(total[2]))

    def release_states(self, examples: Examples, privacy: Privacy) -> Tensor:
        """A recurrent model's whole state after each example's `input_ids`, clipped and noised.

        An example may give the `state` to start from. Each row of the result is one Gaussian
        mechanism, which the caller must enter in the ledger.
        """
        rows = [
            Row(each["input_ids"], [0], len(each["input_ids"]), state=each.get("state"))
            for each in examples
        ]
        order = sorted(range(len(rows)), key=lambda index: -rows[index].size)
        with self._step(private=True) as step:
            states = step.final_states([rows[index] for index in order])
        states = privacy.clipped(states[torch.tensor(order).argsort()])
        privacy.add_noise([states])
        return states

    def _summed(self, units: Sequence[Examples], privacy: Privacy | None) -> Totals | None:
        """The sum of the units' gradients. None if memory ran out: nothing has left, so retry."""
        rows, totals = self._findings.call.rows, Totals()
        try:
            with self._step(private=privacy is not None) as step:
                if privacy is None:
                    step.add_plain(rows([example for unit in units for example in unit]), totals)
                    return totals
                budget = 1 if self.slow_parameters else self._budget
                for group in micro_batches([rows(unit) for unit in units], budget, step.row_kind):
                    step.add_clipped(group, privacy.max_grad_norm, totals)
        except (RuntimeError, MemoryError) as error:
            full = isinstance(error, torch.OutOfMemoryError | MemoryError)
            if not (full or "can't allocate memory" in str(error)):
                raise
            if self._budget > _FEWEST_TOKENS:
                return None
            raise SelectiveDPError(
                "out of memory with one example at a time; lower max_length, or use LoRA with "
                "gradient checkpointing"
            ) from None
        return totals

    @contextmanager
    def _prepared(self) -> Iterator[None]:
        with ExitStack() as stack, tuned(self.model):
            for parameter in self._frozen:
                stack.enter_context(swapped(parameter, "requires_grad", False))
            yield

    @contextmanager
    def _step(self, private: bool = False) -> Iterator[Step]:
        with (
            self._prepared(),
            torch.no_grad(),
            torch.autocast(self.device.type, enabled=False),
            true_float32() if private else nullcontext(),
        ):
            parameters, weights = list(self.parameters.values()), self._weights
            invariant = private and self._half_precision
            try:
                yield Step(
                    self._findings,
                    parameters,
                    self._checkpointing,
                    weights,
                    self._budget,
                    invariant,
                )
            finally:
                weights.end_step()

    def _affordable_tokens(self) -> int:
        """A token holds about three values for each row and column of each weight."""
        weights = [p for p in self.model.parameters() if p.dim() == 2]
        size = (self._dtype or weights[0].dtype).itemsize
        per_token = 3 * size * sum(sum(p.shape) for p in weights)
        if self.device.type != "cuda":  # a small model needs more tokens to keep a core busy
            return max(64, min(2048, (3 << 30) // per_token), min(8192, (1 << 29) // per_token))
        # The gradient, Adam's two moments and one unit's gradient are still to come.
        state = 16 * sum(p.numel() for p in self.parameters.values())
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        free = torch.cuda.mem_get_info(self.device)[0] + cached - state
        return max(64, min(32768, free // 2 // per_token))


def noised_mean(
    sums: dict[str, Tensor], divisor: float, privacy: Privacy | None, processes: Processes
) -> dict[str, Tensor]:
    """Add noise to this process's sums, add the other processes', and divide; all in place."""
    tensors = list(sums.values())
    if privacy is not None:  # each value gets its noise from exactly one process
        privacy.add_noise(t.view(-1).tensor_split(processes.count)[processes.rank] for t in tensors)
    processes.sum_(*tensors)
    torch._foreach_div_(tensors, divisor)
    return sums


def clipped_gradient_sum(
    model: nn.Module, units: Sequence[Examples], max_grad_norm: float
) -> dict[str, Tensor]:
    """The sum of the units' gradients, each clipped to `max_grad_norm`, with no noise.

    A unit is a list of unpadded examples, each a dict of `input_ids` and `labels` (a list, or one
    int for a class), and its loss is the sum of their summed cross-entropies. A non-finite
    gradient counts as zero.
    """
    return Engine(model).gradient(units, 1.0, Privacy(max_grad_norm, 0.0))
