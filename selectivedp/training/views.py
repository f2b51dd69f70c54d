"""What a phase sees of each unit, as tokens."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

from selectivedp.accounting import Mechanism
from selectivedp.encoding import Encoder, Example
from selectivedp.progress import Progress
from selectivedp.records import Unit
from selectivedp.redact import Fakes, Masks, Replacer, redact_unit
from selectivedp.redact.fill import ModelFill
from selectivedp.training.crt import route
from selectivedp.training.options import Options
from selectivedp.training.phases import CRT_PRIVATE, CRT_PUBLIC, SUBSET
from selectivedp.training.screened import screen_units


@dataclass(frozen=True)
class View:
    """Units with their spans replaced, or as they are if there is no `replacer`.

    A batch is replaced, then tokenised, then chunked, when it is drawn. Nothing goes to disk.
    """

    units: Sequence[Unit]
    encoder: Encoder
    replacer: Replacer | None = None
    seed: int = 0

    def replaced(self, index: int, step: int) -> Unit:
        """A unit, with replacements from a stream of its own for this step."""
        if self.replacer is None:
            return self.units[index]
        stream = random.Random(f"{self.seed} {index} {step}")
        return redact_unit(self.units[index], self.replacer, stream)

    def batch(self, indices: Sequence[int], step: int = 0) -> list[list[Example]]:
        """The examples of these units."""
        units = [self.replaced(index, step) for index in indices]
        records = iter(self.encoder.encode([record for unit in units for record in unit]))
        return [list(chain.from_iterable(islice(records, len(unit)))) for unit in units]


class Views:
    """Builds each phase's view of some detected units. Ask before training changes the model.

    The screen and the fill start from `redacted`, so a detected secret cannot affect them.
    """

    def __init__(
        self,
        units: Sequence[Unit],
        model: Any,
        encoder: Encoder,
        options: Options,
        progress: Progress,
    ) -> None:
        self._units, self._model, self._encoder = units, model, encoder
        self._options, self._progress = options, progress
        self._replacer: Replacer = Masks() if options.replacement == "masks" else Fakes()

    def of(self, phase: Mechanism) -> View:
        if phase.sees == "original":
            return View(self._units, self._encoder, None, self._options.seed)
        by_user = phase.name == SUBSET
        units = self.screened if phase.sees == "screened" and not by_user else self.redacted
        if phase.name in (CRT_PUBLIC, CRT_PRIVATE):
            pairs = zip(self.redacted, self.screened, strict=True)
            units = [route(*pair, private=phase.name == CRT_PRIVATE) for pair in pairs]
        if self._options.replacement == "auto":
            with self._progress("Writing replacements") as show:
                units = ModelFill(self._model, self._encoder)(units, self._options.seed, show)
        return View(units, self._encoder, self._replacer, self._options.seed)

    @cached_property
    def redacted(self) -> list[Unit]:
        view = View(self._units, self._encoder, self._replacer, self._options.seed)
        return [view.replaced(index, step=-1) for index in range(len(self._units))]

    @cached_property
    def screened(self) -> list[Unit]:
        with self._progress("Screening") as show:
            return screen_units(self.redacted, self._model, self._encoder.tokenizer, show)
