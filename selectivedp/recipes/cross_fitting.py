"""Cross-fitting: the model learns each unit only from a teacher that never saw that unit.

The units are split in two, and a teacher is trained on each half. The model then reads every unit.
Its target at each position is the other half's teacher's prediction, and never the real token. So
what one unit alone holds has no direct way into the model. That is measured, and not proved.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from selectivedp.accounting.ledger import CROSS_FITTED
from selectivedp.engine import Engine, Privacy
from selectivedp.recipes.losses import GradientSource, Loss, Trainee
from selectivedp.recipes.phase import Phase, Schedule, Teachers
from selectivedp.views import Batches, Screened

TEACHERS = 2


@dataclass(frozen=True, repr=False)
class Taught:
    """A prepared view with its trained `teachers`, and the one that predicts each unit."""

    view: Batches
    teachers: Sequence[Any]
    teacher_of: Mapping[int, int]

    def batch(self, indices: Sequence[int], step: int) -> list[Any]:
        return self.view.batch(indices, step)


class Distillation(Loss):
    """The cross-entropy against the predictions of a phase's `teachers`."""

    over_units = False  # a teacher ties a unit to all those that it was trained on

    def gradients(self, batches: Batches, trainee: Trainee) -> GradientSource:
        assert isinstance(batches, Taught)
        engine = trainee.engine()
        teachers = [engine.teacher(model) for model in batches.teachers]

        def source(
            indices: Sequence[int], step: int, divisor: float, privacy: Privacy | None
        ) -> dict[str, Tensor]:
            lessons: dict[Engine, list[Any]] = {teacher: [] for teacher in teachers}
            for index, examples in zip(indices, batches.batch(indices, step), strict=True):
                lessons[teachers[batches.teacher_of[index]]] += examples
            return engine.taught_gradient(lessons, divisor)

        return source


CROSS_FITTING = Phase(
    CROSS_FITTED,
    Screened(relaxed=True),
    noise=None,
    loss=Distillation(),
    schedule=Schedule(pretrained_share=0.0),
    teachers=Teachers(),
)
