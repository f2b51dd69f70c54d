"""Default batch sizes, epochs and rates. They depend on public facts only."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from selectivedp.models import is_recurrent

_TOY_PARAMETERS = 10_000_000
# By whether the model is recurrent, and whether there is a first phase to keep:
# the batch in square roots of the units, the epochs, and the drift.
_NOISED = {
    (False, False): (4, 4, 0.01),
    (False, True): (4, 2, 0.007),
    (True, False): (2, 8, 0.4),
    (True, True): (3, 4, 0.05),
}


class ModelFacts(NamedTuple):
    """`rate_scale` multiplies a transformer's rates. Only a `pretrained` model has much to keep."""

    rate_scale: float = 1.0
    pretrained: bool = True
    recurrent: bool = False
    classifies: bool = False

    @classmethod
    def of(cls, model: Any, task: str) -> "ModelFacts":
        recurrent = is_recurrent(model)
        pretrained = not recurrent and model.num_parameters() >= _TOY_PARAMETERS
        scale = 2.0 if hasattr(model, "peft_config") else _rate_scale(model) if pretrained else 1.0
        return cls(scale, pretrained, recurrent, task == "classification")


class Schedule(NamedTuple):
    """`rate` is a function of the number of steps."""

    batch_size: float
    epochs: float
    rate: Callable[[int], float]
    embeddings: bool
    mix: float = 0.0


def default_schedule(
    model: ModelFacts, units: int, epsilon: float, noised: bool, follows: bool, replaced: bool
) -> Schedule:
    """For a phase that may be `noised`, follow another, and see `replaced` text."""
    root = math.sqrt(units)
    if not noised:
        batch = max(32 if model.classifies else 8, root / 4)
        if model.recurrent:
            return Schedule(batch, 6, lambda steps: 1e-2, embeddings=True)
        rate = model.rate_scale * (2e-4 if model.classifies else 3e-4)
        mix = 0.25 if replaced and not model.classifies else 0.0
        return Schedule(batch, 2, lambda steps: rate, not model.pretrained, mix)

    # Under noise each weight drifts by about rate x sqrt(steps), so that is what is fixed.
    roots, epochs, drift = _NOISED[model.recurrent, follows]
    drift *= model.rate_scale * min(1.0, math.sqrt(units * epsilon / 3000))
    return Schedule(roots * root, epochs, lambda n: drift / math.sqrt(max(n, 16)), model.recurrent)


def _rate_scale(model: Any) -> float:
    """The rates suit GPT-2's weights, of size 0.1; a model with smaller ones gets less."""
    sizes = [p.detach()[:64].square().mean().sqrt() for p in model.parameters() if p.dim() == 2]
    return min(1.0, max(0.05, round(float(torch.stack(sizes).median()) / 0.1, 2)))
