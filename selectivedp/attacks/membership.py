"""Membership inference: was this unit in the training data?

A selective guarantee does not hide that, so a high AUC is no leak. One far below 0.5 is a sign
that the files are not what they are said to be.
"""

import itertools
import math
import random
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selectivedp.attacks.advantage import CONTROL_ALPHA
from selectivedp.attacks.scoring import Scorer, TokenScores
from selectivedp.attacks.stats import auc, mean_by, roc, tpr_at_fpr
from selectivedp.errors import InputError
from selectivedp.records import Record

TrainShadow = Callable[[list[Record]], Any]
"""Trains a new model on these records, in the way that the audited one was trained."""

LOWEST_SHARE = 0.2  # the K of Min-K%


@dataclass(frozen=True)
class Membership:
    """How well one score tells members from non-members, with 95% intervals."""

    auc: float
    auc_interval: tuple[float, float]
    tpr_at_1pct_fpr: float
    tpr_at_1pct_fpr_interval: tuple[float, float]
    tpr_at_0_1pct_fpr: float
    tpr_at_0_1pct_fpr_interval: tuple[float, float]
    roc: list[list[float]]
    below_chance: bool

    @classmethod
    def of(cls, members: np.ndarray, non_members: np.ndarray) -> "Membership":
        """From the scores of each side, where higher means "member"."""
        rates = (tpr_at_fpr(members, non_members, fpr) for fpr in (0.01, 0.001))
        figures: list[Any] = []
        for estimate in (auc(members, non_members), *rates):
            figures += [estimate.value, (estimate.low, estimate.high)]
        curve = np.stack(roc(members, non_members), 1)
        kept = np.unique(np.geomspace(1, len(curve), 200).round().astype(int)) - 1
        figures.append(curve[kept].round(5).tolist())
        figures.append(bool(auc(members, non_members, CONTROL_ALPHA).high < 0.5))
        return cls(*figures)


def attack_membership(
    scorer: Scorer,
    reference: Scorer | None,
    members: Sequence[Record],
    non_members: Sequence[Record],
    *,
    train_shadow: TrainShadow | None = None,
    shadows: int = 4,
    seed: int = 0,
) -> dict[str, Membership]:
    """Every attack on sampled passages, by unit, from one forward pass per model."""
    records = [*members, *non_members]
    readings = scorer.read(records)
    totals = _totals(readings)
    counts = np.array([len(reading.log_prob) for reading in readings])
    scores = {
        "loss": totals / counts,
        "zlib": totals / [len(zlib.compress(record.text.encode())) for record in records],
        "min_k": np.array([_lowest(reading.log_prob) for reading in readings]),
        "min_k_plus_plus": np.array([_lowest(reading.standardised) for reading in readings]),
    }
    if reference is not None:
        scores["reference"] = (totals - _totals(reference.read(records))) / counts
    if train_shadow is not None:

        def shadow_loss(included: np.ndarray) -> np.ndarray:
            chosen = itertools.compress(records, included)
            model = train_shadow([replace(record, unit=None) for record in chosen])
            return _totals(scorer.like(model).read(records)) / counts

        scores["lira"] = _lira(scores["loss"], shadow_loss, shadows, random.Random(seed))
    return {
        name: Membership.of(
            mean_by(score[: len(members)], [str(record.unit) for record in members]),
            mean_by(score[len(members) :], [str(record.unit) for record in non_members]),
        )
        for name, score in scores.items()
    }


def check_shadows(shadows: int) -> None:
    if shadows < 2 or shadows % 2:
        raise InputError(f"the number of shadow models must be even and positive, not {shadows}")


def _totals(readings: Sequence[TokenScores]) -> np.ndarray:
    return np.array([reading.log_prob.sum() for reading in readings])


def _lowest(scores: np.ndarray) -> float:
    return float(np.sort(scores)[: math.ceil(LOWEST_SHARE * len(scores))].mean())


def _lira(
    observed: np.ndarray,
    shadow_score: Callable[[np.ndarray], np.ndarray],
    shadows: int,
    rng: random.Random,
) -> np.ndarray:
    """The likelihood ratio of Carlini et al. 2022, with one variance for all records.

    Each pair of shadows splits the records in two, so a record is in exactly half of them.
    Scores are centred by model, since a shadow has less data than the audited model had.
    """
    check_shadows(shadows)
    inside, outside = np.zeros((2, len(observed)))
    for _ in range(shadows // 2):
        half = np.array(rng.sample(range(len(observed)), len(observed))) % 2 == 0
        for included in (half, ~half):
            score = shadow_score(included)
            score = (score - score.mean()) / (shadows // 2)
            inside += score * included
            outside += score * ~included
    return (inside - outside) * (observed - observed.mean() - (inside + outside) / 2)
