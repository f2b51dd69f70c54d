"""Perplexity on text that was not trained on. It is outside the guarantee."""

import torch

from selectivedp.engine import Engine
from selectivedp.progress import Update
from selectivedp.training.views import View

_UNITS_AT_A_TIME = 256


def perplexity(engine: Engine, view: View, on_unit: Update) -> float:
    """Per token, over every token of the view, end-of-text tokens included."""
    loss, targets, count = 0.0, 0, len(view.units)
    for start in range(0, count, _UNITS_AT_A_TIME):
        indices = range(start, min(start + _UNITS_AT_A_TIME, count))
        summed, scored = engine.loss([example for unit in view.batch(indices) for example in unit])
        loss, targets = loss + summed, targets + scored
        on_unit(indices.stop, count)
    return float(torch.tensor(loss / targets, dtype=torch.float64).exp())
