"""Exact per-unit clipping, Poisson sampling and noise."""

from selectivedp.engine.autograd import autograd_gradient
from selectivedp.engine.gradient import Engine, Privacy, Score, clipped_gradient_sum
from selectivedp.engine.randomness import Entropy

__all__ = ["Engine", "Entropy", "Privacy", "Score", "autograd_gradient", "clipped_gradient_sum"]
