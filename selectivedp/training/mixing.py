"""Mixing a share of the starting weights back in after training. It costs no privacy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from selectivedp.training.phases import Phase

_DEFAULT_SHARE = 0.25


@contextmanager
def mixed_with_start(model: Any, phases: Sequence[Phase], share: float | None) -> Iterator[None]:
    """By default only after noise-free steps on replacements, which a model would overfit."""
    if share is None:
        entries = [phase.mechanism for phase in phases]
        overfits = any(each.sees != "original" and not each.noise_multiplier for each in entries)
        share = _DEFAULT_SHARE if overfits else 0.0
    trained = [p for p in model.parameters() if p.requires_grad] if share else []
    start = [parameter.detach().to("cpu", copy=True) for parameter in trained]
    yield
    for parameter, before in zip(trained, start, strict=True):
        parameter.data.lerp_(before.to(parameter.device), share)
