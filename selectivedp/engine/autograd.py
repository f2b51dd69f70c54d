"""Gradients of any loss, by autograd, one unit at a time."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from selectivedp.engine.clipping import clip_factors
from selectivedp.engine.gradient import Privacy, noised_mean
from selectivedp.engine.step import Totals
from selectivedp.processes import Processes


def autograd_gradient(
    losses: Iterable[Tensor],
    parameters: Mapping[str, Tensor],
    divisor: float,
    privacy: Privacy | None,
    processes: Processes,
) -> dict[str, Tensor]:
    """(sum of the losses' clipped gradients + noise) / divisor, by parameter name.

    With `privacy`, each loss is one unit's. It moves the sum by at most `max_grad_norm`, and by
    nothing if its gradient is not finite. Without, this is the plain sum over the divisor.
    """
    totals, weights = Totals(), list(parameters.values())
    with torch.enable_grad():
        for loss in losses:
            if not (isinstance(loss, Tensor) and loss.requires_grad):  # nothing to learn from
                continue
            gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
            factor = 1.0 if privacy is None else _clip_factor(gradients, privacy.max_grad_norm)
            if factor > 0:
                for weight, gradient in zip(weights, gradients, strict=True):
                    totals[weight].add_(gradient, alpha=factor)
    sums = {name: totals[weight] for name, weight in parameters.items()}
    return noised_mean(sums, divisor, privacy, processes)


def _clip_factor(gradients: Iterable[Tensor], max_norm: float) -> float:
    squared = torch.stack([each.to_dense().double().square().sum() for each in gradients]).sum()
    return float(clip_factors(squared, max_norm)) if squared.isfinite() else 0.0
