"""The one place where gradients are clipped, summed, noised and divided."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from selectivedp.engine.batching import Row, micro_batches
from selectivedp.engine.calls import Examples
from selectivedp.engine.clipping import clip_factors
from selectivedp.engine.forward import (
    blocks_of,
    checkpointing_layers,
    swapped,
    tuned,
    uncast_adapter_inputs,
)
from selectivedp.engine.invariance import true_float32
from selectivedp.engine.memory import Footprint, is_out_of_memory
from selectivedp.engine.precision import Precision
from selectivedp.engine.probe import probe
from selectivedp.engine.randomness import Entropy
from selectivedp.engine.sharded import Turns, is_sharded, outer_weights_gathered, whole_parameters
from selectivedp.engine.step import Room, Step, Totals
from selectivedp.engine.summing import finest, widened
from selectivedp.errors import InputError, SelectiveDPError
from selectivedp.processes import Processes

_FEWEST_TOKENS = 16


@dataclass(frozen=True)
class Privacy:
    """The clipping and the noise of a private step.

    Attributes:
        max_grad_norm: The L2 norm to which each privacy unit's gradient is clipped.
        noise_multiplier: The noise's standard deviation over `max_grad_norm`; 0 for no noise.
        entropy: Where the noise comes from.
    """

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
        return rows.mul_(clip_factors(finest(rows).square().sum(1), self.max_grad_norm)[:, None])

    def add_noise(self, tensors: Iterable[Tensor]) -> None:
        """Add one step's Gaussian noise to contiguous tensors on one device, in place."""
        if self.noise_multiplier > 0:
            self.entropy.add_noise(tensors, self.noise_multiplier * self.max_grad_norm)


class Score(NamedTuple):
    """How well a model predicts some tokens or classes.

    Attributes:
        loss: The cross-entropy, summed over the targets.
        targets: How many tokens or classes were predicted.
        correct: How many of them the model found likeliest.
    """

    loss: float
    targets: int
    correct: int


class Engine:
    """Computes gradients of a model's summed cross-entropy, clipped exactly by privacy unit.

    Build it once for a training loop of your own. It keeps no ledger: enter the steps in a
    `selectivedp.accounting.Ledger` yourself.

    Args:
        model: A transformers model or a `RecurrentLM`.
        bf16: Whether matrix products run in bfloat16. It changes nothing but rounding.
        micro_batch_tokens: The size of a forward pass, which also changes nothing but rounding.
            By default it follows from the model and the device. It is halved if memory runs out,
            and a longer example then has each block computed twice.
        frozen: Parameters that this engine does not train, even if they require a gradient.
        processes: The processes of the run. Each passes its own units, and all get one result.

    Raises:
        UnsupportedModelError: If the model cannot be clipped by unit, as when it mixes examples.

    Examples:
        One step of DP-SGD:

        >>> from selectivedp import RecurrentLM
        >>> model = RecurrentLM.new("lstm", vocab_size=10, hidden_size=4)
        >>> engine, optimizer = Engine(model), torch.optim.SGD(model.parameters(), lr=0.1)
        >>> units = [[{"input_ids": [1, 2, last], "labels": [1, 2, last]}] for last in range(10)]
        >>> batch = [units[index] for index in Entropy().poisson_sample(len(units), rate=0.5)]
        >>> privacy = Privacy(max_grad_norm=1.0, noise_multiplier=3.3)
        >>> gradients = engine.gradient(batch, divisor=0.5 * len(units), privacy=privacy)
        >>> for name, parameter in engine.parameters.items():
        ...     parameter.grad = gradients[name]
        >>> optimizer.step()
        >>> gradients["network.output.bias"].shape
        torch.Size([10])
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
        self._precision, self._frozen = Precision.of(model, bf16), set(frozen)
        whole, stored = whole_parameters(model), dict(model.named_parameters())
        self.parameters: dict[str, Tensor] = {
            name: whole[name]
            for name, parameter in stored.items()
            if parameter.requires_grad and parameter not in self._frozen
        }
        with self._prepared():
            self._findings = probe(model, self.parameters, self._precision)
            self._weights = self._findings.weights(self._precision)
        self.slow_parameters, self.device = self._findings.slow, self._findings.call.device
        self._turns = Turns(model, processes, self.device)

        trained = {stored[name] for name in self.parameters}
        value_bytes = self._weights.dtype_of(next(iter(self.parameters.values()))).itemsize
        self.footprint = Footprint.of(model, trained, value_bytes)
        self.room = Room(
            tokens=micro_batch_tokens or self.footprint.affordable_tokens(self.device),
            checkpointed=checkpointing_layers(model),
            checkpointed_if_longer=blocks_of(model) if self.footprint.is_adapter else [],
        )

    def gradient(
        self, units: Sequence[Examples], divisor: float, privacy: Privacy | None
    ) -> dict[str, Tensor]:
        """Compute the gradient of one step. The parameters' `grad` is left as it is.

        Guarantee: with `privacy`, adding or removing a unit moves the sum by at most
        `max_grad_norm`, to within the float32 rounding that docs/engine.md states. A unit whose own
        gradient is not finite counts as zero. An empty batch still gets noise.

        Args:
            units: The batch. Each unit is a list of examples, as for `clipped_gradient_sum`.
            divisor: The expected batch size. The size of the batch that was drawn is private.
            privacy: The clipping norm and the noise. With None, nothing is clipped or noised.

        Returns:
            (sum of the units' clipped gradients + noise) / `divisor`, by parameter name.
        """
        rows = self._findings.call.rows

        def add(step: Step, totals: Totals) -> None:
            if privacy is None:
                step.add_plain(rows([example for unit in units for example in unit]), totals)
            else:
                budget = 1 if self.slow_parameters else self.room.tokens
                for group in micro_batches([rows(unit) for unit in units], budget, step.row_kind):
                    step.add_clipped(group, privacy.max_grad_norm, totals)
            step.join_others()

        sums = self._sums(add, private=privacy is not None)
        return noised_mean(sums, divisor, privacy, self.processes)

    def teacher(self, model: nn.Module) -> "Engine":
        """An engine for a copy of the model that teaches it, and may share its frozen weights."""
        teacher = Engine(model, bf16=self._precision.dtype is not None, frozen=self._frozen)
        teacher._frozen |= set(teacher.parameters.values())
        teacher._weights.borrow(set(self.model.parameters()), self._weights)
        return teacher

    def taught_gradient(
        self, lessons: Mapping["Engine", Examples], divisor: float
    ) -> dict[str, Tensor]:
        """Compute the gradient of one step of distillation, with no clipping and no noise.

        The target at each labelled position is the teacher's whole distribution there. A label
        says only that its position counts.

        Args:
            lessons: Each teacher, from `teacher`, with the examples that it predicts.
            divisor: The batch size.
        """

        def add(step: Step, totals: Totals) -> None:
            for teacher, examples in lessons.items():
                with teacher._step() as teaching:
                    step.add_plain(self._findings.call.rows(examples), totals, teacher=teaching)
                    step.join_others(teaching)

        return noised_mean(self._sums(add, private=False), divisor, None, self.processes)

    def score(self, examples: Examples) -> Score:
        """Score the model on the examples of all processes. The result has no noise."""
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

    def _sums(self, add: Callable[[Step, Totals], None], private: bool) -> dict[str, Tensor]:
        """What `add` adds up, by name. If memory runs out nothing has left, so it is retried."""
        while (totals := self._summed(add, private)) is None:
            self.room = Room(self.room.tokens // 2, self.room.checkpointed, blocks_of(self.model))
        return {name: totals[parameter] for name, parameter in self.parameters.items()}

    def _summed(self, add: Callable[[Step, Totals], None], private: bool) -> Totals | None:
        totals = Totals()
        try:
            with self._step(private) as step:
                add(step, totals)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error) or is_sharded(self.model):  # the others are in mid-pass
                raise
            if self.room.tokens > _FEWEST_TOKENS:
                return None
            raise SelectiveDPError(
                "out of memory with one example at a time; lower max_length, or train an adapter "
                "on a model in 4 bits"
            ) from None
        return totals

    @contextmanager
    def _prepared(self) -> Iterator[None]:
        with ExitStack() as stack, tuned(self.model):
            for parameter in self._frozen:
                stack.enter_context(swapped(parameter, "requires_grad", False))
            with outer_weights_gathered(self.model):
                yield

    @contextmanager
    def _step(self, private: bool = False) -> Iterator[Step]:
        with (
            self._prepared(),
            torch.no_grad(),
            torch.autocast(self.device.type, enabled=False),
            true_float32() if private else nullcontext(),
            uncast_adapter_inputs(self.model) if self._precision.dtype else nullcontext(),
        ):
            parameters, weights = list(self.parameters.values()), self._weights
            invariant = private and self._precision.rounds_coarsely
            try:
                yield Step(self._findings, parameters, weights, self.room, self._turns, invariant)
            finally:
                weights.end_step()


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
    """Sum the gradients of privacy units, each clipped to one norm. No noise is added.

    A unit's loss is the sum of its examples' summed cross-entropies. For many calls on one model,
    build an `Engine` once instead.

    Guarantee: adding or removing a unit moves the result by at most `max_grad_norm`, to within the
    float32 rounding that docs/engine.md states. A unit whose gradient is not finite counts as zero.

    Args:
        model: A transformers model or a `RecurrentLM`.
        units: Each is a list of unpadded examples. An example is a dict of `input_ids` and
            `labels`, which are lists of token ids. For a classifier, `labels` is one int.
        max_grad_norm: The L2 norm, over all trainable parameters, to clip each unit's gradient to.

    Returns:
        The sum for each trainable parameter, by its name.

    Examples:
        A unit is clipped once, however many examples it has:

        >>> from selectivedp import RecurrentLM
        >>> model = RecurrentLM.new("lstm", vocab_size=10, hidden_size=4)
        >>> example = {"input_ids": [1, 2, 3], "labels": [1, 2, 3]}
        >>> sums = clipped_gradient_sum(model, [[example, example]], max_grad_norm=0.1)
        >>> round(float(torch.nn.utils.get_total_norm(sums.values())), 3)
        0.1
    """
    return Engine(model).gradient(units, 1.0, Privacy(max_grad_norm, 0.0))
