"""The built-in methods, by name."""

from selectivedp.errors import InputError
from selectivedp.options import PrivacyOptions
from selectivedp.recipes.crt import CRT
from selectivedp.recipes.dpsgd import DPSGD
from selectivedp.recipes.jft import JFT
from selectivedp.recipes.non_private import NON_PRIVATE
from selectivedp.recipes.phase import Recipe
from selectivedp.recipes.redacted import REDACTED
from selectivedp.recipes.selective_dpsgd import SELECTIVE_DPSGD

RECIPES = {each.name: each for each in (JFT, SELECTIVE_DPSGD, CRT, DPSGD, REDACTED, NON_PRIVATE)}

_OF_SOME_METHODS = sorted({name for recipe in RECIPES.values() for name in recipe.honours})


def recipe_for(options: PrivacyOptions) -> Recipe:
    """The recipe that the option `method` is or names. An option that it ignores is refused."""
    method = options.method
    recipe = RECIPES.get(method) if isinstance(method, str) else method
    if not isinstance(recipe, Recipe):
        raise InputError(f"method must be one of {', '.join(RECIPES)}, or a Recipe, not {method!r}")
    for name in _OF_SOME_METHODS:
        if getattr(options, name) is not None and name not in recipe.honours:
            raise InputError(f"{name} does not apply to the method {recipe.name}")
    return recipe
