"""RankBoost, over rules of the form "this feature is at least that"."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

_SUREST = 0.999  # a rule that orders every pair would get an infinite weight


class Rule(NamedTuple):
    feature: str
    threshold: float
    weight: float

    def __str__(self) -> str:
        return f"{self.weight:+.2f} if {self.feature} >= {self.threshold:g}"


def score(rules: Sequence[Rule], features: Mapping[str, float]) -> float:
    return sum(rule.weight for rule in rules if features.get(rule.feature, 0) >= rule.threshold)


def boost(
    items: Sequence[Mapping[str, float]], pairs: Sequence[tuple[int, int]], rounds: int = 50
) -> list[Rule]:
    """Rules, the weightiest first, from pairs of indices of which the first item is preferred.

    A round takes time in proportion to the pairs plus the items' features, not to their product.
    """
    values: dict[str, set[float]] = {}
    for name, value in (each for item in items for each in item.items()):
        values.setdefault(name, set()).add(value)
    # Of rules that order the same pairs, the one with the shortest name wins.
    tests = sorted(((n, v) for n in values for v in values[n]), key=lambda t: (len(t[0]), t))
    if not (pairs and tests):
        return []
    column = {test: index for index, test in enumerate(tests)}
    cells = [
        (column[name, threshold], row)
        for row, item in enumerate(items)
        for name, value in item.items()
        for threshold in values[name]
        if value >= threshold
    ]
    holds = sparse.csr_array((np.ones(len(cells)), np.array(cells).T), (len(tests), len(items)))
    (better, worse), weights = np.array(pairs).T, np.full(len(pairs), 1 / len(pairs))
    found: Counter[int] = Counter()
    for _ in range(rounds):
        gains = holds @ (
            np.bincount(better, weights, len(items)) - np.bincount(worse, weights, len(items))
        )
        best = int(np.abs(gains).round(12).argmax())
        r = float(np.clip(gains[best], -_SUREST, _SUREST))
        if abs(r) < 1e-9:
            break
        alpha, passes = math.log((1 + r) / (1 - r)) / 2, holds[[best]].toarray()[0]
        found[best] += alpha  # type: ignore[assignment]
        weights = weights * np.exp(alpha * (passes[worse] - passes[better]))
        weights /= weights.sum()
    return sorted(
        (Rule(*tests[i], weight) for i, weight in found.items()), key=lambda r: -abs(r.weight)
    )


def ranking_loss(scores: Sequence[float], pairs: Sequence[tuple[int, int]]) -> float:
    """The share of pairs in the wrong order, a tie counting as half."""
    return float(
        np.mean([(np.sign(scores[worse] - scores[better]) + 1) / 2 for better, worse in pairs])
    )
