"""The loop, its phases and the trainers; here, what a product that is built on them needs."""

from selectivedp.training.objective import train_screened
from selectivedp.training.options import Options
from selectivedp.training.run_folder import check_repeated, is_finished
from selectivedp.training.screened import filled

__all__ = [
    "Options",
    "check_repeated",
    "filled",
    "is_finished",
    "train_screened",
]
