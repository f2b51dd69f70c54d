"""transformers' callbacks and loggers, as a listener to the loop."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

from transformers import (
    DefaultFlowCallback,
    EarlyStoppingCallback,
    IntervalStrategy,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
)
from transformers.integrations import get_reporting_integration_callbacks
from transformers.trainer_callback import CallbackHandler

from selectivedp.errors import InputError
from selectivedp.training import Job, Listener, Position, Requests

_WITHIN_A_STEP = ("on_substep_end", "on_pre_optimizer_step", "on_optimizer_step")
_ROUNDING = 1e-9  # in a count of epochs


class Callbacks(Listener):
    """Callbacks get the step, the epoch, the learning rate and held-out figures.

    They get no training loss, gradient or batch, which would be figures from secrets without noise.
    """

    def __init__(self, job: Job, args: Any, callbacks: Sequence[Any]) -> None:
        self._args = args = _arguments_for(job, args)
        self.asks_for_scores = args.eval_strategy != IntervalStrategy.NO
        if self.asks_for_scores and not job.corpus.unseen:
            raise InputError("eval_strategy and eval_steps need eval_dataset, or a holdout")
        self._leads, self._control = job.processes.leads, TrainerControl()
        self.state = self._new_state()
        self._events = CallbackHandler(
            [DefaultFlowCallback], job.model, job.encoder.tokenizer, None, None
        )
        try:
            for logger in get_reporting_integration_callbacks(args.report_to):
                self._events.add_callback(logger)
        except (RuntimeError, ValueError) as error:  # it is unknown, or not installed
            raise InputError(f"report_to: {error}") from None
        for callback in callbacks:
            self.add(callback)
        self._fire("on_init_end")

    def add(self, callback: Any) -> None:
        kind = callback if isinstance(callback, type) else type(callback)
        if not issubclass(kind, TrainerCallback):
            raise InputError(f"a callback must be a TrainerCallback, not {kind.__name__}")
        if issubclass(kind, EarlyStoppingCallback):
            raise InputError(
                "Leave out EarlyStoppingCallback: it would choose a model by figures from private "
                "data, which the guarantee cannot cover"
            )
        for event in _WITHIN_A_STEP:
            if getattr(kind, event) is not getattr(TrainerCallback, event):
                raise InputError(
                    f"{kind.__name__} has {event}, but no callback may look inside a private step"
                )
        self._events.add_callback(callback)

    def on_begin(self, position: Position) -> None:
        self.state, self._in_epoch = self._new_state(), False
        self.state.max_steps = position.steps
        self.state.num_train_epochs = math.ceil(position.epochs - _ROUNDING)
        self.state.compute_steps(self._args, position.steps)
        self._move_to(position)
        self._fire("on_train_begin")

    def before_step(self, position: Position) -> None:
        if not self._in_epoch:
            self._in_epoch = True
            self._fire("on_epoch_begin")
        self._fire("on_step_begin")

    def after_step(self, position: Position, requests: Requests) -> None:
        epochs_before = math.floor((self.state.epoch or 0) + _ROUNDING)
        is_last = position.step == position.steps
        self._move_to(position)
        self._fire("on_step_end")
        if is_last or math.floor(position.epoch + _ROUNDING) > epochs_before:
            self._in_epoch = False
            self._fire("on_epoch_end")
        control = self._control
        if control.should_log:
            self._log({"learning_rate": position.learning_rate})
        requests.evaluate |= control.should_evaluate
        requests.save |= control.should_save
        requests.stop |= (control.should_training_stop or control.should_epoch_stop) and not is_last

    def on_evaluation(self, position: Position, metrics: Mapping[str, float]) -> None:
        self._move_to(position)
        self._log(as_logs(metrics))
        self._fire("on_evaluate", metrics=as_logs(metrics))

    def on_requested_save(self, position: Position) -> None:
        self._fire("on_save")

    def on_end(self, position: Position) -> None:
        self._fire("on_train_end")

    def _new_state(self) -> TrainerState:
        return TrainerState(is_local_process_zero=self._leads, is_world_process_zero=self._leads)

    def _move_to(self, position: Position) -> None:
        self.state.global_step, self.state.epoch = position.step, position.epoch

    def _log(self, figures: Mapping[str, float]) -> None:
        logs = {**figures, "epoch": self.state.epoch or 0.0}
        self.state.log_history.append({**logs, "step": self.state.global_step})
        self._fire("on_log", logs=logs)

    def _fire(self, event: str, **details: Any) -> None:
        handle = getattr(self._events, event)
        self._control = handle(self._args, self.state, self._control, **details)


def as_logs(metrics: Mapping[str, float]) -> dict[str, float]:
    """Held-out figures under the names that transformers gives them."""
    logs = {f"eval_{name}": value for name, value in metrics.items()}
    if "perplexity" in metrics:
        logs["eval_loss"] = math.log(metrics["perplexity"])
    return logs


def _arguments_for(job: Job, given: Any) -> TrainingArguments:
    """A copy of the user's, or the defaults, with what the options decide."""
    args = copy.copy(given) if given else TrainingArguments(use_cpu=job.model.device.type == "cpu")
    if job.options.runtime.output_dir is not None:
        args.output_dir = str(job.options.runtime.output_dir)
    if args.eval_steps and args.eval_strategy == IntervalStrategy.NO:
        args.eval_strategy = IntervalStrategy.STEPS
    return args
