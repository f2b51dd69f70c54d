"""The one training loop."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice

import torch

from selectivedp.engine import Engine, Entropy, Privacy
from selectivedp.progress import Progress, Update
from selectivedp.training.checkpoint import Checkpoints
from selectivedp.training.ledger_store import LedgerStore
from selectivedp.training.options import Options
from selectivedp.training.phases import STATE_CLIP, STATE_RELEASES, Phase, mechanisms
from selectivedp.training.segments import public_segments
from selectivedp.training.views import View, public_order


class _Stepper:
    """Takes one phase's steps, with an optimizer of its own. `entry` is its place in the plan."""

    def __init__(
        self, engine: Engine, phase: Phase, view: View, entry: int, done: int, options: Options
    ) -> None:
        self.engine, self.phase, self.view, self.entry = engine, phase, view, entry
        if phase.releases:  # resume at an epoch's start, or reordered units could recur within one
            visited = math.ceil(done * phase.batch_size / len(view.units)) * len(view.units)
            done = math.ceil(visited / phase.batch_size)
        self._done, self._entropy = done, Entropy(options.secure_noise)
        noise = phase.mechanism.noise_multiplier
        self._privacy = Privacy(options.max_grad_norm, noise, self._entropy) if noise else None
        order = public_order(len(view.units), view.seed)
        self._shuffled = islice(order, done * phase.batch_size, None)
        self.optimizer = torch.optim.Adam(
            engine.parameters.values(), phase.learning_rate, fused=True
        )

    def remaining(self) -> Iterator[tuple[float, int, int]]:
        """Each step that is not in the ledger yet: its time in the stage, `entry`, its number."""
        steps, (start, end) = self.phase.mechanism.steps, self.phase.window
        for step in range(self._done, steps):
            yield start + (end - start) * (step + 0.5) / steps, self.entry, step

    def cost(self, step: int) -> dict[int, int]:
        """What the ledger must hold before this step."""
        totals = {self.entry: step + 1}
        if self.phase.releases:
            visits = math.ceil((step + 1) * self.phase.batch_size / len(self.view.units))
            totals[self.entry + 1] = visits * STATE_RELEASES
        return totals

    def take(self, step: int) -> None:
        engine, phase, planned = self.engine, self.phase, self.phase.mechanism
        if self._privacy is None:
            indices = engine.processes.share(list(islice(self._shuffled, phase.batch_size)))
        else:
            own = engine.processes.share(range(len(self.view.units)))
            indices = [own[i] for i in self._entropy.poisson_sample(len(own), planned.sample_rate)]
        if phase.releases:
            privacy = Privacy(STATE_CLIP, phase.releases.noise_multiplier, self._entropy)
            units = public_segments(self.view, indices, engine, privacy)
        else:
            units = self.view.batch(indices, step)
        for name, gradient in engine.gradient(units, phase.batch_size, self._privacy).items():
            engine.parameters[name].grad = gradient
        self.optimizer.param_groups[0]["lr"] = phase.learning_rate * _rate_share(
            step, planned.steps
        )
        try:
            self.optimizer.step()
            # Fused Adam does not say so, and another phase's engine may hold casts of them.
            torch.autograd.graph.increment_version(list(engine.parameters.values()))
        finally:
            self.optimizer.zero_grad()


def run_phases(
    phases: Sequence[Phase],
    views: Sequence[View],
    engine_for: Callable[[Phase], Engine],
    store: LedgerStore,
    checkpoints: Checkpoints,
    options: Options,
    progress: Progress,
) -> None:
    """Take the planned steps that the ledger does not hold yet, each entered before it is taken.

    Stages run in turn, and the phases of one stage alternate.
    """
    stages = [list(group) for _, group in groupby(range(len(phases)), lambda i: phases[i].stage)]
    for number, stage in islice(enumerate(stages), checkpoints.stages, None):
        steppers = {}
        for index in stage:
            phase, entry = phases[index], len(mechanisms(phases[:index]))
            engine, done = engine_for(phase), store.reserved(entry)
            steppers[entry] = _Stepper(engine, phase, views[index], entry, done, options)
            checkpoints.restore_optimizer(entry, steppers[entry].optimizer)
        names = " and ".join(phases[index].mechanism.name for index in stage)
        with progress(f"Training {number + 1} of {len(stages)}, {names}") as show:
            _run_stage(steppers, store, checkpoints, show)
        trained = (p for p in engine.model.parameters() if p.requires_grad)
        for parameter, before in zip(trained, [] if number else checkpoints.start, strict=False):
            parameter.data.lerp_(before.to(parameter.device), phases[0].mix)
        checkpoints.after_stage()


def _run_stage(
    steppers: dict[int, _Stepper], store: LedgerStore, checkpoints: Checkpoints, on_step: Update
) -> None:
    optimizers = {entry: stepper.optimizer for entry, stepper in steppers.items()}
    total = sum(stepper.phase.mechanism.steps for stepper in steppers.values())
    for _, entry, step in heapq.merge(*(stepper.remaining() for stepper in steppers.values())):
        store.reserve(steppers[entry].cost(step))
        steppers[entry].take(step)
        checkpoints.after_step(optimizers)
        on_step(sum(map(store.reserved, steppers)), total)


def _rate_share(step: int, steps: int) -> float:
    """Up over the first 5% of the steps, level, and down over the last half."""
    return min(1.0, (step + 1) / (0.05 * steps), (steps - step) / (0.5 * steps))
