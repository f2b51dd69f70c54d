"""The one training loop."""

import heapq
import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import astuple, dataclass, field
from functools import partial
from typing import Any

from torch import Tensor

from selectivedp.errors import InputError, SelectiveDPError
from selectivedp.options import Options
from selectivedp.processes import Processes
from selectivedp.progress import Progress, progress_bar
from selectivedp.training.checkpoint import Checkpoints
from selectivedp.training.interrupts import Interrupts
from selectivedp.training.ledger_store import LedgerStore
from selectivedp.training.listeners import Listener, Position, Requests
from selectivedp.training.planning import Plan, PlannedPhase, entries_of
from selectivedp.training.run_folder import Claim
from selectivedp.training.stepper import Stepper
from selectivedp.views import Batches

logger = logging.getLogger(__name__)


@dataclass
class Loop:
    """Takes the plan's steps that the ledger does not hold yet, entering each before it is taken.

    Attributes:
        batches: The prepared view of each phase that has steps left, by its index.
        weights_of: The weights that a phase trains, by name.
        evaluate: Scores the model on unseen data, if there is any.
        first_metrics: Its result before training, and `metrics` its latest.
    """

    plan: Plan
    batches: dict[int, Batches]
    model: Any
    weights_of: Callable[[PlannedPhase], dict[str, Tensor]]
    store: LedgerStore
    checkpoints: Checkpoints
    options: Options
    processes: Processes
    progress: Progress
    listeners: Sequence[Listener] = ()
    evaluate: Callable[[], dict[str, float]] | None = None
    first_metrics: dict[str, float] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._interrupts = Interrupts(self.checkpoints.save_alone)
        phases = self.plan.phases
        self._entries = [len(entries_of(phases[:index])) for index in range(len(phases))]
        self._learning_rate = 0.0

    def run(self) -> None:
        """Stages run in turn, and the phases of one stage alternate."""
        self._tell("on_begin")
        if self.first_metrics and not self._position().step:
            self._tell("on_evaluation", self.first_metrics)
        with self._interrupts.deferring() if self.checkpoints.are_kept else nullcontext():
            for number in range(self.checkpoints.stages, len(self.plan.stages)):
                self._run_stage(number)
                self._end_stage(number)
                self._stop_if_interrupted()
                self._score()
        if not self.metrics:  # an earlier try took every step
            self._score()
        self._tell("on_end")

    def _run_stage(self, number: int) -> None:
        stages = self.plan.stages
        steppers = {self._entries[index]: self._stepper(index) for index in stages[number]}
        self.checkpoints.begin_stage({entry: each.optimizer for entry, each in steppers.items()})
        names = " and ".join(each.phase.mechanism.name for each in steppers.values())
        total = sum(each.phase.mechanism.steps for each in steppers.values())
        place = f" {number + 1} of {len(stages)}" if len(stages) > 1 else ""
        with self.progress(f"Training{place}, {names}") as show:
            for due in heapq.merge(*(each.remaining() for each in steppers.values())):
                self._stop_if_interrupted()
                self._take_step(steppers[due.entry], due.step)
                done = sum(map(self.store.reserved, steppers))
                show(done, total)
                self._after_step(ends_stage=done == total)

    def _stepper(self, index: int) -> Stepper:
        phase, entry = self.plan.phases[index], self._entries[index]
        return Stepper(
            phase,
            self.batches[index],
            self.model,
            self.weights_of(phase),
            entry=entry,
            done=self.store.reserved(entry),
            options=self.options,
            processes=self.processes,
        )

    def _take_step(self, stepper: Stepper, step: int) -> None:
        self._learning_rate = stepper.learning_rate(step)
        try:
            self._tell("before_step")
            self.store.reserve(stepper.cost(step))
            gradient = stepper.gradient(step)
        except BaseException:  # the weights are whole, so only this step need be lost
            with self._interrupts.held(), suppress(OSError):
                self.checkpoints.save_alone()
            raise
        with self._interrupts.held():
            stepper.update(gradient, step)
            self.checkpoints.after_step()

    def _after_step(self, ends_stage: bool) -> None:
        if not self.listeners:
            return
        own = Requests()
        self._tell("after_step", own)
        asked = Requests(*map(any, zip(*self.processes.gather(astuple(own)), strict=True)))
        if asked.evaluate and not ends_stage:  # which is scored anyway
            self._score()
        if asked.save or asked.stop:
            with self._interrupts.held():
                self.checkpoints.save()
            self._tell("on_requested_save")
        if asked.stop:
            raise SelectiveDPError(
                "a callback asked to stop, but a private run may not end early on what it has "
                "seen; resume it, or plan fewer steps with max_steps"
            )

    def _end_stage(self, number: int) -> None:
        with self._interrupts.held():
            if number == 0:
                self.checkpoints.mix_in_start(self.plan.phases[0].pretrained_share)
            self.checkpoints.end_stage()
        for index in self.plan.stages[number]:
            del self.batches[index]  # with any teachers

    def _stop_if_interrupted(self) -> None:
        """All processes stop at the same step, whichever got the signal."""
        if not self.checkpoints.are_kept:
            return
        if signals := list(filter(None, self.processes.gather(self._interrupts.pending))):
            with self._interrupts.held():
                self.checkpoints.save()
            self.processes.gather(None)  # a launcher kills the rest when one process exits
            if self.processes.leads:
                logger.warning(
                    "Saved a checkpoint. Go on with --resume, or resume_from_checkpoint."
                )
            self._interrupts.deliver(signals[0])

    def _score(self) -> None:
        if self.evaluate is not None:
            self.metrics = self.evaluate()
            self._tell("on_evaluation", self.metrics)

    def _tell(self, event: str, *details: Any) -> None:
        for listener in self.listeners:
            getattr(listener, event)(self._position(), *details)

    def _position(self) -> Position:
        done = [self.store.reserved(entry) for entry in self._entries]
        planned = [phase.mechanism for phase in self.plan.phases]
        return Position(
            step=sum(done),
            steps=self.plan.steps,
            epoch=sum(n * each.sample_rate for n, each in zip(done, planned, strict=True)),
            epochs=sum(each.steps * each.sample_rate for each in planned),
            learning_rate=self._learning_rate,
        )


def new_loop(
    plan: Plan,
    batches: dict[int, Batches],
    model: Any,
    *,
    weights: dict[str, Tensor],
    weights_of: Callable[[PlannedPhase], dict[str, Tensor]],
    start: list[Tensor],
    claim: Claim,
    options: Options,
    processes: Processes,
) -> Loop:
    """The loop, with the ledger and the `weights` as the claimed folder has them."""
    leads, runtime = processes.leads, options.runtime
    folder = claim.folder if leads else None
    store = LedgerStore(model, plan.earlier, plan.mechanisms, claim.resumed, folder)
    checkpoints = Checkpoints(weights, start, claim.checkpoint, runtime.save_steps, processes)
    if claim.resumed:
        checkpoints.restore()
    if checkpoints.steps > sum(map(store.reserved, range(len(plan.mechanisms)))):
        raise InputError("cannot resume: the checkpoint has had more steps than the ledger")
    progress = partial(progress_bar, show=runtime.progress and leads)
    return Loop(plan, batches, model, weights_of, store, checkpoints, options, processes, progress)
