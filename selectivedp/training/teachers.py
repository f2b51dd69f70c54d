"""Training the teachers of a cross-fitted phase.

A teacher memorises its half of the screened text, so it is as sensitive as that text. It is a model
apart, which is never released, and its checkpoint lies within the run's and goes with it.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from selectivedp.engine.sharded import is_sharded
from selectivedp.models import ModelFacts, adapters, sharing_copy, trainable_weights
from selectivedp.models.facts import is_large
from selectivedp.models.merging import is_plain
from selectivedp.recipes import CrossEntropy
from selectivedp.recipes.cross_fitting import Taught
from selectivedp.training.checkpoint import starting_weights
from selectivedp.training.job import Job
from selectivedp.training.loop import new_loop
from selectivedp.training.planning import Plan, PlannedPhase
from selectivedp.training.run_folder import Claim, claimed
from selectivedp.training.tasks import KINDS
from selectivedp.views import Batches, Reach

_ADAPTER_RANK = 32


@dataclass(frozen=True, repr=False)
class _Half:
    """Some of a view's units, numbered from 0."""

    view: Batches
    indices: Sequence[int]

    def batch(self, indices: Sequence[int], step: int) -> list[Any]:
        return self.view.batch([self.indices[place] for place in indices], step)


def with_teachers(
    job: Job, claim: Claim, plan: Plan, index: int, view: Batches, reach: Reach
) -> Taught:
    """Split the units that the phase at `index` reaches, and train a teacher on each half."""
    stream = random.Random(f"halves {job.options.schedule.seed}")
    order = stream.sample(reach.indices, len(reach.indices))
    halves = [_Half(view, order[0::2]), _Half(view, order[1::2])]
    teachers, phase = _untrained(job, plan.phases[index])
    for number, (teacher, half) in enumerate(zip(teachers, halves, strict=True), 1):
        if not half.indices:  # of a single unit, nothing is learned
            continue
        lessons = _planned(phase, f"teacher {number} of 2", len(half.indices), len(order))
        folder = claim.teachers and claim.teachers / f"{index + 1}-{number}"
        with claimed(folder, {}, bool(folder), job.processes, keeps_checkpoint=True) as own:
            _train(teacher, Plan((lessons,), plan.delta), half, own, job)
    teacher_of = dict.fromkeys(halves[0].indices, 1) | dict.fromkeys(halves[1].indices, 0)
    return Taught(view, teachers, teacher_of)


def _untrained(job: Job, phase: PlannedPhase) -> tuple[list[Any], PlannedPhase]:
    """Two teachers, and the phase with a learning rate that suits them.

    Each has its own copy of only what the phase trains, so an adapter's teachers are adapters.
    So are those of a large model that is trained in full on one device.
    """
    model, facts = job.model, job.facts
    trained = trainable_weights(model, phase.train_embeddings).values()
    if not (is_large(model) and is_plain(model)) or is_sharded(model):
        return [sharing_copy(model, trained) for _ in range(2)], phase

    base = sharing_copy(model, model.parameters())  # the model's own weights will change
    config = adapters.adapter_config(base, None, _ADAPTER_RANK, KINDS[facts.task].peft_task)
    with torch.random.fork_rng([]):
        torch.set_rng_state(job.random_state)
        teachers = [adapters.with_adapter(sharing_copy(base, ()), config) for _ in range(2)]
    scale = ModelFacts.of(teachers[0], facts.task).rate_scale / facts.rate_scale
    return teachers, replace(phase, learning_rate=scale * phase.learning_rate)


def _planned(phase: PlannedPhase, name: str, units: int, reached: int) -> PlannedPhase:
    """The phase for one teacher, which has `units` of the `reached` ones."""
    assert phase.teachers is not None
    batch_size = min(phase.batch_size, units)
    visits = phase.mechanism.steps * phase.batch_size / reached
    visits = max(min(visits, 1), visits * (phase.teachers.epoch_share or 1))
    steps = min(math.ceil(visits * units / batch_size), phase.mechanism.steps)
    return replace(
        phase,
        loss=CrossEntropy(),
        mechanism=replace(phase.mechanism, name=name, sample_rate=batch_size / units, steps=steps),
        units=units,
        batch_size=batch_size,
        pretrained_share=phase.teachers.pretrained_share or 0.0,
        stage=0,
        teachers=None,
    )


def _train(teacher: Any, plan: Plan, half: _Half, claim: Claim, job: Job) -> None:
    [phase] = plan.phases
    weights = trainable_weights(teacher, phase.train_embeddings)
    mixed = weights.values() if phase.pretrained_share else ()
    loop = new_loop(
        plan,
        {0: half},
        teacher,
        weights=weights,
        weights_of=lambda _: weights,
        start=starting_weights(mixed),
        claim=claim,
        options=job.options,
        processes=job.processes,
    )
    loop.run()
