"""A phase's optimizer, and how its learning rate changes from step to step."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from selectivedp.errors import InputError
from selectivedp.options import ScheduleOptions

_WARMUP_SHARE, _DECAY_SHARE = 0.05, 0.5
_FOLLOW_EVALUATION = ("reduce_lr_on_plateau", "greedy")


def new_optimizer(weights: Iterable[Tensor], rate: float, options: ScheduleOptions) -> Optimizer:
    """It sees only what the ledger accounts for, so no choice here affects the guarantee."""
    groups = _by_decay(list(weights), options.weight_decay)
    if options.optim == "adamw":
        betas, epsilon = (options.adam_beta1, options.adam_beta2), options.adam_epsilon
        return torch.optim.Adam(
            groups, rate, betas, epsilon, decoupled_weight_decay=True, fused=True
        )
    if options.optim == "adafactor":
        from transformers import Adafactor

        return Adafactor(groups, rate, scale_parameter=False, relative_step=False)
    others: dict[str, Any] = {
        "adagrad": torch.optim.Adagrad,
        "rmsprop": torch.optim.RMSprop,
        "sgd": torch.optim.SGD,
    }
    return others[options.optim](groups, rate)


def rate_curve(options: ScheduleOptions, steps: int) -> Callable[[int], float]:
    """The share of its learning rate that a phase of so many `steps` has at each.

    By default it rises over the first 5% of the steps, stays level, and falls over the last half.
    """
    warmup = options.warmup_steps
    if warmup is not None and warmup < 1:
        warmup = math.ceil(warmup * steps)
    if options.lr_scheduler_type is not None:
        return _transformers_curve(options, int(warmup or 0), steps)
    if options.lr_scheduler_kwargs:
        raise InputError("lr_scheduler_kwargs need an lr_scheduler_type")
    rising = _WARMUP_SHARE * steps if warmup is None else max(warmup, 1)
    return lambda step: min(1.0, (step + 1) / rising, (steps - step) / (_DECAY_SHARE * steps))


def _transformers_curve(options: ScheduleOptions, warmup: int, steps: int) -> Any:
    from transformers import get_scheduler

    name = str(options.lr_scheduler_type)
    if name in _FOLLOW_EVALUATION:
        raise InputError(f"the schedule {name} would steer training by figures from private data")
    # Some schedules take an absolute lowest rate, and work out its share of the optimizer's.
    rate = options.learning_rate if isinstance(options.learning_rate, float) else None
    own = options.lr_scheduler_kwargs or {}
    if rate is None and own.keys() & {"min_lr", "lr_end"}:
        raise InputError("a schedule's lowest rate needs one learning_rate for all phases")
    stand_in = torch.optim.SGD([torch.zeros(1)], rate or 1.0)
    try:
        scheduler: Any = get_scheduler(name, stand_in, warmup, steps, own)
    except (TypeError, ValueError) as error:
        raise InputError(f"lr_scheduler_type {name} is unusable: {error}") from None
    return scheduler.lr_lambdas[0]


def _by_decay(weights: list[Tensor], weight_decay: float) -> list[dict[str, Any]]:
    """Biases and norms, which have one dimension, do not decay."""
    if not weight_decay:
        return [{"params": weights}]
    return [
        {"params": [w for w in weights if w.dim() > 1], "weight_decay": weight_decay},
        {"params": [w for w in weights if w.dim() <= 1], "weight_decay": 0.0},
    ]
