"""DP-SGD (Abadi et al. 2016), which protects every word of a unit."""

from selectivedp.models import ModelFacts
from selectivedp.options import PrivacyOptions
from selectivedp.recipes.noise import for_epsilon
from selectivedp.recipes.phase import Phase, Recipe
from selectivedp.views import Original


def _phases(options: PrivacyOptions, model: ModelFacts) -> list[Phase]:
    return [Phase("dpsgd", Original(), noise=for_epsilon)]


DPSGD = Recipe("dpsgd", _phases)
