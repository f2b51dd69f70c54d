"""What a run did, what that guarantees, and how much noise a target needs."""

from selectivedp.accounting.calibration import calibrate_missed, calibrate_noise, light_noise
from selectivedp.accounting.figures import (
    Epsilons,
    default_delta,
    epsilon,
    epsilons,
    epsilons_by_step,
)
from selectivedp.accounting.ledger import Ledger, Mechanism, Sees
from selectivedp.accounting.limits import check_delta, check_epsilon
from selectivedp.accounting.misses import MissRate

__all__ = [
    "Epsilons",
    "Ledger",
    "Mechanism",
    "MissRate",
    "Sees",
    "calibrate_missed",
    "calibrate_noise",
    "check_delta",
    "check_epsilon",
    "default_delta",
    "epsilon",
    "epsilons",
    "epsilons_by_step",
    "light_noise",
]
