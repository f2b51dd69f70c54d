"""What a phase sees of each unit, as tokens."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

from selectivedp.encoding import Encoder, Example
from selectivedp.records import Unit
from selectivedp.redact import Replacer, redact_unit


@dataclass(frozen=True)
class View:
    """The units with their secrets replaced, or as they are if there is no `replacer`.

    Nothing is stored: a batch is replaced, then tokenised, then chunked, when it is drawn.
    """

    units: Sequence[Unit]
    encoder: Encoder
    replacer: Replacer | None = None
    seed: int = 0

    def batch(self, indices: Sequence[int], step: int = 0) -> list[list[Example]]:
        """The units' examples. Each has its own stream of replacements for each step."""
        units = [self.units[index] for index in indices]
        if self.replacer is not None:
            streams = (random.Random(f"{self.seed} {index} {step}") for index in indices)
            units = [
                redact_unit(unit, self.replacer, stream)
                for unit, stream in zip(units, streams, strict=True)
            ]
        records = iter(self.encoder.encode([record for unit in units for record in unit]))
        return [list(chain.from_iterable(islice(records, len(unit)))) for unit in units]
