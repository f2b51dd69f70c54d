"""Just Fine-tune Twice (Shi et al. 2022): first on redacted text, then by DP-SGD on originals."""

from selectivedp.accounting.ledger import LIGHT_NOISE, SUBSET
from selectivedp.models import ModelFacts
from selectivedp.options import PrivacyOptions
from selectivedp.recipes.cross_fitting import CROSS_FITTING
from selectivedp.recipes.noise import for_epsilon, for_missed_secrets, light
from selectivedp.recipes.phase import Phase, Recipe
from selectivedp.views import Original, Redacted, Screened, UserScreened

FIRST_PHASE_OPTIONS = ("first_phase", "missed_epsilon", "missed_amplified_epsilon")

_FIRST_PHASES = {
    "cross-fitted": CROSS_FITTING,
    "screened": Phase("screened", Screened(), noise=None),
    "subset": Phase(SUBSET, UserScreened(), noise=None),
    "plain": Phase("plain", Redacted(), noise=None),
    "light-noise": Phase(LIGHT_NOISE, Redacted(), noise=light),
}


def first_phase(options: PrivacyOptions, usual: str = "cross-fitted") -> Phase:
    """The phase that sees no detected secret, as the options choose it."""
    if options.missed_target is not None:
        return Phase("noised", Redacted(), noise=for_missed_secrets)
    return _FIRST_PHASES[options.first_phase or usual]


def _phases(options: PrivacyOptions, model: ModelFacts) -> list[Phase]:
    return [first_phase(options), Phase("dpsgd", Original(), noise=for_epsilon)]


JFT = Recipe("jft", _phases, honours=FIRST_PHASE_OPTIONS)
