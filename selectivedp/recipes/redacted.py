"""Just Fine-tune Twice without its second phase: the model never sees a detected secret."""

from selectivedp.models import ModelFacts
from selectivedp.options import PrivacyOptions
from selectivedp.recipes.jft import FIRST_PHASE_OPTIONS, first_phase
from selectivedp.recipes.phase import Phase, Recipe


def _phases(options: PrivacyOptions, model: ModelFacts) -> list[Phase]:
    return [first_phase(options)]


REDACTED = Recipe("redacted", _phases, honours=FIRST_PHASE_OPTIONS)
