"""What every view provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from selectivedp.accounting import Sees
from selectivedp.views.batches import Batches
from selectivedp.views.material import Material, Reach


class View(ABC):
    """What a phase sees of each unit. `sees` goes into the ledger, and so decides the epsilons.

    Unless it is "original", nothing that `prepare` returns may depend on a detected secret's
    value. For a noised phase, what it makes of one unit may not depend on another.
    """

    sees: Sees

    def size(self, units: int, subset_units: int) -> int:
        """How many units it has, given the data's and those that the user screened."""
        return units

    @abstractmethod
    def prepare(self, material: Material, reach: Reach) -> Batches:
        """Do the work that is needed before the first step, such as screening."""


class Given(View):
    """Items that the caller has made, one for each unit, and for which it vouches with `sees`.

    Examples:
        >>> Given(["a", "b", "c"], sees="screened").batch([2, 0], step=0)
        ['c', 'a']
    """

    def __init__(self, items: Sequence[Any], sees: Sees) -> None:
        self._items, self.sees = items, sees

    def size(self, units: int, subset_units: int) -> int:
        return len(self._items)

    def prepare(self, material: Material, reach: Reach) -> Batches:
        return self

    def batch(self, indices: Sequence[int], step: int) -> list[Any]:
        return [self._items[index] for index in indices]
