"""Ordinary training, which protects nothing. It is the baseline for the others."""

from selectivedp.models import ModelFacts
from selectivedp.options import PrivacyOptions
from selectivedp.recipes.phase import Phase, Recipe
from selectivedp.views import Original


def _phases(options: PrivacyOptions, model: ModelFacts) -> list[Phase]:
    return [Phase("plain", Original(), noise=None)]


NON_PRIVATE = Recipe("none", _phases)
