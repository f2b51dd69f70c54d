"""Holding out privacy units."""

import random
from collections.abc import Sequence
from typing import TypeVar

from selectivedp.errors import InputError

T = TypeVar("T")


def split_units(units: Sequence[T], share: float, seed: int) -> tuple[list[T], list[T]]:
    """The units that are kept and those held out, in order. Only positions and the seed decide.

    A share above zero holds out at least one unit and keeps at least one.
    """
    if not 0 <= share < 1:
        raise InputError(f"the share to hold out must be at least 0 and below 1, not {share}")
    if share and len(units) < 2:
        raise InputError("holding out needs at least two privacy units")
    count = min(max(round(share * len(units)), 1), len(units) - 1) if share else 0
    held = set(random.Random(seed).sample(range(len(units)), count))
    kept = [unit for index, unit in enumerate(units) if index not in held]
    return kept, [units[index] for index in sorted(held)]
