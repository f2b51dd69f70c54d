"""Exact per-unit clipping, Poisson sampling and noise."""

from selectivedp.engine.gradient import Engine, Privacy, clipped_gradient_sum
from selectivedp.engine.randomness import Entropy

__all__ = ["Engine", "Entropy", "Privacy", "clipped_gradient_sum"]
