"""What a phase sees of each unit, as tokens."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice

from selectivedp.accounting import Mechanism
from selectivedp.encoding import Encoder, Example
from selectivedp.progress import Progress
from selectivedp.records import Unit
from selectivedp.redact import Fakes, Masks, Replacer, redact_unit
from selectivedp.report.wording import SUBSET
from selectivedp.training.crt import route
from selectivedp.training.options import Options
from selectivedp.training.phases import CRT_PRIVATE, CRT_PUBLIC
from selectivedp.training.screened import PublicModel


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


def public_order(count: int, seed: int) -> Iterator[int]:
    """Epochs of units for the steps without noise: seeded, and with no tie to a private batch."""
    stream = random.Random(seed)
    while True:
        yield from stream.sample(range(count), count)


def build_views(
    phases: Sequence[Mechanism],
    units: Sequence[Unit],
    subset: Sequence[Unit],
    encoder: Encoder,
    public: PublicModel | None,
    options: Options,
    progress: Progress,
) -> list[View]:
    """Each phase's view of the detected units, or of the `subset` that the user screened.

    The screen and the fill start from redacted text, so a detected secret cannot affect them.
    """
    replacer: Replacer = Masks() if options.replacement == "masks" else Fakes()

    @cache
    def redacted(by_user: bool = False) -> list[Unit]:
        view = View(subset if by_user else units, encoder, replacer, options.seed)
        return [view.replaced(index, step=-1) for index in range(len(view.units))]

    def screened(seen: list[Unit]) -> list[Unit]:
        assert public is not None
        with progress("Screening") as show:
            return public.screen(seen, show)

    all_screened = cache(lambda: screened(redacted()))

    @cache
    def view_of(phase: Mechanism) -> View:
        if phase.sees == "original":
            return View(units, encoder, None, options.seed)
        if phase.name in (CRT_PUBLIC, CRT_PRIVATE):
            pairs = zip(redacted(), all_screened(), strict=True)
            seen = [route(*pair, private=phase.name == CRT_PRIVATE) for pair in pairs]
        else:
            seen = _reached(redacted(by_user=phase.name == SUBSET), phase, options.seed)
            seen = screened(seen) if phase.sees == "screened" and phase.name != SUBSET else seen
        if public is not None and _is_filled(phase, options):
            with progress("Writing replacements") as show:
                seen = public.fill(seen, options.seed, show)
        return View(seen, encoder, replacer, options.seed)

    return [view_of(phase) for phase in phases]


def _reached(units: list[Unit], phase: Mechanism, seed: int) -> list[Unit]:
    """Empty the units that a short noise-free phase will not get to, so that they cost nothing."""
    visits = round(phase.sample_rate * len(units)) * phase.steps
    if phase.noise_multiplier or visits >= len(units):
        return units
    reached = set(islice(public_order(len(units), seed), visits))
    return [unit if index in reached else () for index, unit in enumerate(units)]


def needs_public_model(phases: Sequence[Mechanism], options: Options) -> bool:
    return any(
        _is_filled(phase, options) or (phase.sees == "screened" and phase.name != SUBSET)
        for phase in phases
    )


def _is_filled(phase: Mechanism, options: Options) -> bool:
    """Rounding ties a fill, however slightly, to its batch, which a noised phase cannot allow."""
    return options.replacement == "auto" and phase.sees != "original" and not phase.noise_multiplier
