"""A model as it is at the start or the end of a run, in as little memory as will do."""

from typing import Any

from selectivedp.engine.sharded import is_sharded
from selectivedp.models.merging import is_plain
from selectivedp.models.sharding import gathered
from selectivedp.models.weights import cpu_copy, sharing_copy, trainable_weights
from selectivedp.processes import Processes


def before_training(model: Any, processes: Processes) -> Any:
    """A copy that training will not change. A new adapter's is the base model with it off."""
    kept = after_training(model, processes)
    return cpu_copy(model) if kept is model and not is_sharded(model) else kept


def after_training(model: Any, processes: Processes) -> Any:
    """A plain model itself, a sharded one gathered, or a copy that shares the frozen weights."""
    if is_sharded(model):
        return gathered(model, processes)
    return model if is_plain(model) else sharing_copy(model, trainable_weights(model).values())
