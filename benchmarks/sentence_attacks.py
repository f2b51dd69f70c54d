"""Attacks that tell planted sentences from held-out ones, for missed_canaries.py."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from selectivedp.attacks import Scorer
from selectivedp.records import Record


def aucs(
    model: Scorer,
    references: Mapping[str, Scorer],
    planted: Sequence[Record],
    held_out: Sequence[Record],
) -> dict[str, float]:
    """Each attack's AUC. One with a reference looks at how much likelier each token has become."""
    sentences = [*planted, *held_out]
    own = model.read(sentences)
    scores = {
        "loss": [each.log_prob.mean() for each in own],
        "Min-K%++": [_lowest_fifth(each.standardised) for each in own],
    }
    for name, reference in references.items():
        pairs = zip(own, reference.read(sentences), strict=True)
        gains = [after.log_prob - before.log_prob for after, before in pairs]
        scores[f"mean gain over {name}"] = [gain.mean() for gain in gains]
        scores[f"total gain over {name}"] = [gain.sum() for gain in gains]
        scores[f"highest gains over {name}"] = [-_lowest_fifth(-gain) for gain in gains]
    is_planted = [True] * len(planted) + [False] * len(held_out)
    return {name: float(roc_auc_score(is_planted, values)) for name, values in scores.items()}


def _lowest_fifth(values: np.ndarray) -> float:
    return float(np.sort(values)[: max(1, len(values) // 5)].mean())
