"""Holding out privacy units."""

import random
from collections.abc import Sequence
from typing import TypeVar

from selectivedp.errors import InputError

T = TypeVar("T")


def split_units(units: Sequence[T], share: float, seed: int) -> tuple[list[T], list[T]]:
    """Hold out a random share of the privacy units.

    Guarantee: the choice depends on the number of units and the seed, and never on their text.

    Args:
        units: The units to split.
        share: How much to hold out, from 0 to below 1. Above 0, at least one unit is held out
            and at least one is kept.
        seed: The same seed gives the same split.

    Returns:
        The units that are kept and those that are held out, each in their original order.

    Examples:
        >>> split_units(["a", "b", "c", "d", "e"], share=0.4, seed=0)
        (['a', 'b', 'c'], ['d', 'e'])
    """
    if not 0 <= share < 1:
        raise InputError(f"the share to hold out must be at least 0 and below 1, not {share}")
    if share == 0:
        return list(units), []
    if len(units) < 2:
        raise InputError("holding out needs at least two privacy units")
    wanted = max(round(share * len(units)), 1)
    count = min(wanted, len(units) - 1)
    held = set(random.Random(seed).sample(range(len(units)), count))
    kept = [unit for index, unit in enumerate(units) if index not in held]
    return kept, [units[index] for index in sorted(held)]
