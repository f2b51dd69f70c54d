"""Attacks on a trained model, to find out whether it gives secrets away."""

from typing import TYPE_CHECKING

from selectivedp.lazy import on_first_use

if TYPE_CHECKING:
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

__getattr__ = on_first_use(
    __name__,
    {
        "Audit": "result",
        "Canary": "canaries",
        "Exposure": "exposure",
        "Scorer": "scoring",
        "Shape": "canaries",
        "audit_model": "audit",
        "exact_rank": "exposure",
        "one_run_epsilon": "stats",
        "plant_canaries": "canaries",
        "rank_canaries": "exposure",
    },
)
