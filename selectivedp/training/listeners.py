"""Following a run from outside. A listener is told only what is public, and held-out figures."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass

from selectivedp.progress import announce
from selectivedp.training.evaluation import quality_text
from selectivedp.training.planning import Plan

logger = logging.getLogger(__name__)

_SCORES_IN_A_PHASE = 4  # at most, by default
_SCORING_SHARE = 0.1  # of the training time, at most
_FORWARD_SHARE = 1 / 3  # of a step's work


@dataclass(frozen=True)
class Position:
    """Where a run stands. Steps and epochs count on through all its phases."""

    step: int
    steps: int
    epoch: float
    epochs: float
    learning_rate: float


@dataclass
class Requests:
    """What listeners may ask for after a step. To stop saves a checkpoint, and is an error."""

    evaluate: bool = False
    save: bool = False
    stop: bool = False


class Listener:
    """Override the events that you need. With several processes, each has its own listeners.

    One that `asks_for_scores` on a schedule of its own turns the default schedule off.
    """

    asks_for_scores = False

    def on_begin(self, position: Position) -> None:
        """Before the first step, or the first after resuming."""

    def before_step(self, position: Position) -> None:
        pass

    def after_step(self, position: Position, requests: Requests) -> None:
        pass

    def on_evaluation(self, position: Position, metrics: Mapping[str, float]) -> None:
        """After each stage and each request, if there is unseen data."""

    def on_requested_save(self, position: Position) -> None:
        pass

    def on_end(self, position: Position) -> None:
        """After the last step."""


class HeldOutQuality(Listener):
    """Asks for a score `every` so many steps, if that is given, and shows each score."""

    def __init__(self, every: int | None, shows: bool) -> None:
        self._every, self._shows = every, shows

    def after_step(self, position: Position, requests: Requests) -> None:
        if self._every and position.step % self._every == 0:
            requests.evaluate = True

    def on_evaluation(self, position: Position, metrics: Mapping[str, float]) -> None:
        figures = (f"{name} {quality_text(name, value)}" for name, value in metrics.items())
        text = f"Step {position.step:,} of {position.steps:,}: held-out {', '.join(figures)}"
        logger.info(text.replace("_", " "))
        announce(text.replace("_", " "), self._shows)


def default_eval_steps(plan: Plan, unseen_units: int) -> int:
    """A few scores in the longest phase, or fewer if they would slow it down."""
    longest = max(plan.phases, key=lambda phase: phase.mechanism.steps)
    affordable = _FORWARD_SHARE * unseen_units / (_SCORING_SHARE * longest.batch_size)
    return math.ceil(max(longest.mechanism.steps / _SCORES_IN_A_PHASE, affordable))
