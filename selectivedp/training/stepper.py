"""One phase's steps: drawing a batch, getting its gradient, and updating the weights."""

import math
import random
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from selectivedp.engine import Entropy, Privacy
from selectivedp.models.sharding import own_gradient, own_part
from selectivedp.options import Options
from selectivedp.processes import Processes
from selectivedp.recipes import Trainee
from selectivedp.training.optimizers import new_optimizer, rate_curve
from selectivedp.training.planning import PlannedPhase
from selectivedp.views import Batches, Reach


class Due(NamedTuple):
    """A step that is still to be taken: its `time` in the stage, its phase's entry, its number."""

    time: float
    entry: int
    step: int


class Stepper:
    """Takes a phase's steps on `weights`, with an optimizer of its own.

    `entry` is the phase's place among the plan's ledger entries, and `done` its steps there.
    """

    def __init__(
        self,
        phase: PlannedPhase,
        batches: Batches,
        model: Any,
        weights: dict[str, Tensor],
        *,
        entry: int,
        done: int,
        options: Options,
        processes: Processes,
    ) -> None:
        self.phase, self.entry = phase, entry
        self._weights, self._processes = weights, processes
        self._entropy = Entropy(options.privacy.secure_noise)
        self._privacy = None
        if phase.noised:
            noise = phase.mechanism.noise_multiplier
            self._privacy = Privacy(options.privacy.max_grad_norm, noise, self._entropy)
        if phase.releases:  # resume at an epoch's start, or reordered units could recur within one
            done = math.ceil(phase.most_visits(done) * phase.units / phase.batch_size)
        self._done = done
        order = public_order(phase.units, options.schedule.seed)
        self._order = islice(order, done * phase.batch_size, None)

        release_noise = phase.releases.noise_multiplier if phase.releases else None
        bf16 = options.runtime.bf16
        trainee = Trainee(model, weights, processes, bf16, self._entropy, release_noise)
        self._source = phase.loss.gradients(batches, trainee)
        self._curve = rate_curve(options.schedule, phase.mechanism.steps)
        self._own_parts = list(map(own_part, weights.values()))
        self.optimizer = new_optimizer(self._own_parts, phase.learning_rate, options.schedule)

    def remaining(self) -> Iterator[Due]:
        """The steps that are not in the ledger yet."""
        steps, (start, end) = self.phase.mechanism.steps, self.phase.window
        for step in range(self._done, steps):
            yield Due(start + (end - start) * (step + 0.5) / steps, self.entry, step)

    def cost(self, step: int) -> dict[int, int]:
        """The steps that each ledger entry must hold before this step is taken."""
        totals = {self.entry: step + 1}
        if self.phase.releases:
            visits = self.phase.most_visits(step + 1)
            totals[self.entry + 1] = visits * self.phase.releases_per_visit
        return totals

    def learning_rate(self, step: int) -> float:
        return self.phase.learning_rate * self._curve(step)

    def gradient(self, step: int) -> dict[str, Tensor]:
        """Of the next batch. The divisor is the batch size that is expected, not the one drawn."""
        return self._source(self._draw(), step, self.phase.batch_size, self._privacy)

    def update(self, gradient: dict[str, Tensor], step: int) -> None:
        for (name, weight), part in zip(self._weights.items(), self._own_parts, strict=True):
            part.grad = own_gradient(gradient.pop(name), weight)
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate(step)
        try:
            self.optimizer.step()
            # Fused Adam does not say so, and another phase's engine may hold casts of them.
            torch.autograd.graph.increment_version(self._own_parts)
        finally:
            self.optimizer.zero_grad()

    def _draw(self) -> list[int]:
        """This process's units: a Poisson sample under noise, else the next in the public order."""
        if self._privacy is None:
            return list(self._processes.share(list(islice(self._order, self.phase.batch_size))))
        own = self._processes.share(range(self.phase.units))
        sampled = self._entropy.poisson_sample(len(own), self.phase.mechanism.sample_rate)
        return [own[place] for place in sampled]


def public_order(count: int, seed: int) -> Iterator[int]:
    """Epochs of units for the steps without noise: seeded, and with no tie to a private batch."""
    stream = random.Random(seed)
    while True:
        yield from stream.sample(range(count), count)


def reach_of(phase: PlannedPhase, seed: int) -> Reach:
    """The units that a phase's batches can hold."""
    visits = phase.batch_size * phase.mechanism.steps
    if phase.noised or visits >= phase.units:
        return Reach(range(phase.units), phase.units, phase.noised)
    return Reach(sorted(islice(public_order(phase.units, seed), visits)), phase.units, False)
