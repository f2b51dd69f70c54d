"""Intervals and agreement for ratings that several people gave to the same items."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_RESAMPLES = 2000


class Mean(NamedTuple):
    """With a 95% interval, which is None for fewer than two items."""

    value: float
    interval: tuple[float, float] | None

    def __format__(self, form: str) -> str:
        ends = " ({:{f}} to {:{f}})".format(*self.interval, f=form) if self.interval else ""
        return f"{self.value:{form}}{ends}"


def mean_by_item(items: Sequence[Sequence[float]]) -> Mean:
    """The mean of the items' means. Items are resampled whole, since their ratings are alike."""
    means = np.array([np.mean(ratings) for ratings in items])
    if len(means) < 2:
        return Mean(float(means.mean()), None)
    rng = np.random.default_rng(0)
    resampled = [rng.choice(means, len(means)).mean() for _ in range(_RESAMPLES)]
    low, high = np.quantile(resampled, [0.025, 0.975])
    return Mean(float(means.mean()), (float(low), float(high)))


def krippendorff_alpha(items: Sequence[Sequence[float]], nominal: bool) -> float | None:
    """1 is full agreement and 0 is chance. None if no item has two ratings, or none differ."""
    shared = [ratings for ratings in items if len(ratings) > 1]

    def disagreement(ratings: Sequence[float]) -> float:
        values, counts = np.unique(ratings, return_counts=True)
        gaps = values[:, None] - values
        return float(counts @ (gaps != 0 if nominal else gaps**2) @ counts) / (len(ratings) - 1)

    expected = disagreement([value for ratings in shared for value in ratings]) if shared else 0
    return 1 - sum(map(disagreement, shared)) / expected if expected else None
