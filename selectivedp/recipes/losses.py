"""What a phase minimises, as a source of gradients for the loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from selectivedp.engine import Engine, Entropy, Privacy, autograd_gradient
from selectivedp.models import engine_for
from selectivedp.processes import Processes
from selectivedp.views import Batches


@dataclass(frozen=True)
class Trainee:
    """The model, and the `weights` that one phase trains, by name.

    `release_noise` is the noise multiplier of the phase's `Releases`, if it has any.
    """

    model: Any
    weights: dict[str, Tensor]
    processes: Processes
    bf16: bool | None
    entropy: Entropy
    release_noise: float | None

    def engine(self) -> Engine:
        return engine_for(self.model, self.weights.values(), self.bf16, self.processes)


class GradientSource(Protocol):
    def __call__(
        self, indices: Sequence[int], step: int, divisor: float, privacy: Privacy | None
    ) -> dict[str, Tensor]:
        """(The sum of the gradients of all processes' units, plus noise) / `divisor`, by name.

        `indices` are this process's units. With `privacy`, each unit's gradient is clipped.
        """


class Loss(ABC):
    """A loss. Only one that is a sum `over_units`, each read alone, can have a noised phase."""

    over_units = True

    @abstractmethod
    def gradients(self, batches: Batches, trainee: Trainee) -> GradientSource:
        """The source that the loop asks at each step of the phase."""


class CrossEntropy(Loss):
    """The summed cross-entropy of a unit's examples, on the engine's fast path."""

    def gradients(self, batches: Batches, trainee: Trainee) -> GradientSource:
        engine = trainee.engine()

        def source(
            indices: Sequence[int], step: int, divisor: float, privacy: Privacy | None
        ) -> dict[str, Tensor]:
            return engine.gradient(batches.batch(indices, step), divisor, privacy)

        return source


class BatchLoss(Loss):
    """A loss that may tie a batch's units together, and so suits only a noise-free phase.

    Args:
        terms: From the model, what the view shows of this process's units, and the step's number
            to terms whose sum is the loss. Each is differentiated before the next is asked for.
    """

    over_units = False

    def __init__(self, terms: Callable[[Any, list[Any], int], Iterable[Tensor]]) -> None:
        self._terms = terms

    def gradients(self, batches: Batches, trainee: Trainee) -> GradientSource:
        def source(
            indices: Sequence[int], step: int, divisor: float, privacy: Privacy | None
        ) -> dict[str, Tensor]:
            units = batches.batch(indices, step)
            terms = self._terms(trainee.model, units, step) if units else ()
            return autograd_gradient(terms, trainee.weights, divisor, privacy, trainee.processes)

        return source


class UnitLoss(BatchLoss):
    """Any loss of one unit. Autograd takes the units one at a time, so clipping is exact.

    Args:
        loss: From the model and what the view shows of one unit to a scalar. The built-in views
            show a list of unpadded examples, each a dict of `input_ids` and `labels`. It must
            keep nothing from one call to the next. A unit with no examples is passed over.
    """

    over_units = True

    def __init__(self, loss: Callable[[Any, Any], Tensor]) -> None:
        def terms(model: Any, units: list[Any], step: int) -> Iterable[Tensor]:
            for unit in units:
                if not (isinstance(unit, list) and not unit):
                    yield loss(model, unit)

        super().__init__(terms)
