"""The steps of a run: load and plan, fit, and audit. `selectivedp.trainers` saves the result.

Examples:
    >>> from selectivedp.options import Options
    >>> plan = make_plan(Options.of({"method": "dpsgd", "epsilon": 2.0}), units=5000)
    >>> round(plan.epsilon.detected, 1)
    2.0
"""

from selectivedp.training.auditing import audit
from selectivedp.training.budget import Budget, named
from selectivedp.training.detection import brings_spans
from selectivedp.training.fitting import Fitted, fit, fit_phase
from selectivedp.training.job import Job, load_job, readied
from selectivedp.training.listeners import Listener, Position, Requests
from selectivedp.training.planning import Plan, PlannedPhase, make_plan
from selectivedp.training.run_folder import Claim, claimed
from selectivedp.training.series import Series, open_series

__all__ = [
    "Budget",
    "Claim",
    "Fitted",
    "Job",
    "Listener",
    "Plan",
    "PlannedPhase",
    "Position",
    "Requests",
    "Series",
    "audit",
    "brings_spans",
    "claimed",
    "fit",
    "fit_phase",
    "load_job",
    "make_plan",
    "named",
    "open_series",
    "readied",
]
