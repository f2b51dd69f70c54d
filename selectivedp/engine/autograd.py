"""Gradients of any loss, by autograd, one unit at a time."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from selectivedp.engine.clipping import clip_factors
from selectivedp.engine.gradient import Privacy, noised_mean
from selectivedp.engine.step import Totals
from selectivedp.engine.summing import finest
from selectivedp.processes import Processes


def autograd_gradient(
    losses: Iterable[Tensor],
    parameters: Mapping[str, Tensor],
    divisor: float,
    privacy: Privacy | None,
    processes: Processes = Processes(),  # noqa: B008 (immutable)
) -> dict[str, Tensor]:
    """Compute a DP-SGD gradient of any loss, with one backward pass for each privacy unit.

    Use it for a loss that `Engine` does not compute, which is any but the cross-entropy.

    Guarantee: with `privacy`, each loss moves the sum by at most `max_grad_norm` before noise is
    added, apart from rounding. A loss whose gradient is not finite counts as zero. For that to
    protect a unit, all of its data must be in one loss, and in no other.

    Args:
        losses: One scalar for each unit. With a generator, only one unit's graph is held at once.
        parameters: The tensors to differentiate by, by name.
        divisor: The expected batch size.
        privacy: The clipping norm and the noise. With None, nothing is clipped or noised.
        processes: The processes of the run. Each passes its own units, and all get one result.

    Returns:
        (sum of the clipped gradients + noise) / `divisor`, by parameter name.

    Examples:
        The first unit's gradient of 10 is clipped to 1, and the second's of 0.5 is kept:

        >>> weight = torch.ones(1, requires_grad=True)
        >>> losses = (slope * weight.sum() for slope in (10.0, 0.5))
        >>> no_noise = Privacy(max_grad_norm=1.0, noise_multiplier=0.0)
        >>> autograd_gradient(losses, {"weight": weight}, 2, no_noise, Processes())
        {'weight': tensor([0.7500])}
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
    squared = torch.stack([finest(each.to_dense()).square().sum() for each in gradients]).sum()
    return float(clip_factors(squared, max_norm)) if squared.isfinite() else 0.0
