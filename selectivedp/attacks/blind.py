"""Telling members from non-members without the model. If that works, the two differ anyway."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from selectivedp.attacks.stats import auc, mean_by
from selectivedp.records import Record

_FOLDS = 5
_ALPHA = 0.0005  # folds share training data, which about doubles the variance: in effect 1%
_KINDS = (str.isspace, str.isdigit, str.isupper, str.islower, str.isascii, "\n".__eq__)


@dataclass(frozen=True)
class BlindBaseline:
    """The cross-validated AUC of a classifier that reads the text alone."""

    auc: float
    auc_interval: tuple[float, float]
    sides_differ: bool


def blind_baseline(members: Sequence[Record], non_members: Sequence[Record]) -> BlindBaseline:
    """From sampled passages, with at least five units a side."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from sklearn.preprocessing import StandardScaler

    texts = [record.text for record in (*members, *non_members)]
    is_member = np.arange(len(texts)) < len(members)
    units = np.array([f"+{r.unit}" for r in members] + [f"-{r.unit}" for r in non_members])
    grams = TfidfVectorizer(analyzer="char", ngram_range=(1, 4), lowercase=False, sublinear_tf=True)
    surface = StandardScaler().fit_transform([_surface(text) for text in texts]) / 10
    features = sparse.hstack([grams.fit_transform(texts), surface], format="csr")
    model = RidgeClassifier(alpha=0.5, class_weight="balanced")
    folds = GroupKFold(_FOLDS).split(features, groups=units)
    scores = cross_val_predict(model, features, is_member, cv=folds, method="decision_function")
    ours, theirs = (mean_by(scores[side], units[side]) for side in (is_member, ~is_member))
    area, strict = auc(ours, theirs), auc(ours, theirs, _ALPHA)
    return BlindBaseline(area.value, (area.low, area.high), strict.low > 0.5)


def _surface(text: str) -> list[float]:
    """Length, and the kinds of character in all of the text and at either end."""
    parts = (text, text[:1], text[-1:])
    shares = [sum(map(kind, part)) / max(1, len(part)) for part in parts for kind in _KINDS]
    return [float(np.log1p(len(text))), *shares]
