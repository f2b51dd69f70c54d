"""Confidentially Redacted Training (Zhao et al. 2022): flagged sentences alone get noise."""

from selectivedp.errors import InputError
from selectivedp.models import ModelFacts
from selectivedp.options import PrivacyOptions
from selectivedp.recipes.noise import for_epsilon
from selectivedp.recipes.phase import Phase, Recipe, Schedule
from selectivedp.views import Routed


def _phases(options: PrivacyOptions, model: ModelFacts) -> list[Phase]:
    if model.task != "causal":
        raise InputError(f"crt routes single sentences, which does not suit the task {model.task}")
    return [
        Phase("crt-public", Routed(flagged=False), noise=None),
        Phase("crt-private", Routed(flagged=True), for_epsilon, schedule=Schedule(alternates=True)),
    ]


CRT = Recipe("crt", _phases)
