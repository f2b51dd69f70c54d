"""Attacks on a trained model, to find out whether it gives secrets away."""

from selectivedp.attacks.audit import audit_model
from selectivedp.attacks.canaries import Canary, Shape, plant_canaries
from selectivedp.attacks.exposure import Exposure, exact_rank, rank_canaries
from selectivedp.attacks.result import Audit
from selectivedp.attacks.scoring import Scorer
from selectivedp.attacks.stats import one_run_epsilon

__all__ = [
    "Audit",
    "Canary",
    "Exposure",
    "Scorer",
    "Shape",
    "audit_model",
    "exact_rank",
    "one_run_epsilon",
    "plant_canaries",
    "rank_canaries",
]
