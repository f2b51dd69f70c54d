"""The loop, its phases and the trainers; here, what a product that is built on them needs."""

from selectivedp.training.ledger_store import model_ledger, set_model_ledger
from selectivedp.training.objective import train_screened
from selectivedp.training.options import Options
from selectivedp.training.run_folder import check_repeated, is_finished
from selectivedp.training.screened import filled

__all__ = [
    "Options",
    "check_repeated",
    "filled",
    "is_finished",
    "model_ledger",
    "set_model_ledger",
    "train_screened",
]
