"""A prepared view, from which the loop draws batches."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Protocol

from selectivedp.encoding import BaseEncoder, Example
from selectivedp.records import Unit, with_tags
from selectivedp.redact import Replacer, redact_unit


class Batches(Protocol):
    def batch(self, indices: Sequence[int], step: int) -> list[Any]:
        """What a loss gets of each of these units at this step."""


@dataclass(frozen=True)
class Encoded:
    """Units as tokens, with their spans replaced, or as they are if there is no `replacer`.

    A batch is replaced, then tokenised, then chunked, when it is drawn.
    """

    units: Sequence[Unit]
    encoder: BaseEncoder
    replacer: Replacer | None = None
    seed: int = 0

    def replaced(self, index: int, step: int) -> Unit:
        """A unit, with replacements from a stream of its own for this step."""
        unit = self.units[index]
        if self.replacer is None:
            return unit
        return redact_unit(unit, self.replacer, random.Random(f"{self.seed} {index} {step}"))

    def batch(self, indices: Sequence[int], step: int = 0) -> list[list[Example]]:
        """The examples of these units."""
        units = [self.replaced(index, step) for index in indices]
        records = [with_tags(record) for unit in units for record in unit]
        encoded = iter(self.encoder.encode(records))
        return [list(chain.from_iterable(islice(encoded, len(unit)))) for unit in units]
