"""Training methods. Each is a recipe: one file that returns phases."""

from selectivedp.recipes.cross_fitting import CROSS_FITTING
from selectivedp.recipes.losses import (
    BatchLoss,
    CrossEntropy,
    GradientSource,
    Loss,
    Trainee,
    UnitLoss,
)
from selectivedp.recipes.noise import Allowance, for_epsilon, for_missed_secrets, light
from selectivedp.recipes.phase import Phase, Recipe, Releases, Schedule, Teachers
from selectivedp.recipes.table import RECIPES, recipe_for

__all__ = [
    "CROSS_FITTING",
    "RECIPES",
    "Allowance",
    "BatchLoss",
    "CrossEntropy",
    "GradientSource",
    "Loss",
    "Phase",
    "Recipe",
    "Releases",
    "Schedule",
    "Teachers",
    "Trainee",
    "UnitLoss",
    "for_epsilon",
    "for_missed_secrets",
    "light",
    "recipe_for",
]
