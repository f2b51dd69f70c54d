"""From detected units to each phase's view: replacing, screening, routing and filling.

The screen and the fill start from redacted text, so a detected secret cannot affect them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

from selectivedp.accounting import Mechanism
from selectivedp.encoding import BaseEncoder, ClassEncoder, Encoder, Ranges
from selectivedp.processes import Processes
from selectivedp.progress import Progress
from selectivedp.records import Computed, Record, Unit
from selectivedp.redact import Fakes, Masks, Replacer, masked_share
from selectivedp.redact.view import replace_spans
from selectivedp.report.wording import SUBSET
from selectivedp.training.corpus import transformed
from selectivedp.training.crt import route
from selectivedp.training.options import Options
from selectivedp.training.phases import CRT_PRIVATE, CRT_PUBLIC, PRIVATE_SEGMENTS, Phase
from selectivedp.training.screened import PublicModel
from selectivedp.training.segments import from_first_secret, secrets_and_next
from selectivedp.training.views import View, public_order

_MOST_HIDDEN = 0.2  # of a classified text, a span counting as one word


@dataclass
class Preparation:
    """Makes views of the detected `units`, or of the `subset` that the user screened.

    Use it before training changes `model`, which may be the one that screens.
    """

    units: Sequence[Unit]
    subset: Sequence[Unit]
    model: Any
    encoder: BaseEncoder
    options: Options
    allowed: frozenset[str]
    processes: Processes
    progress: Progress

    def views(self, phases: Sequence[Phase]) -> list[View]:
        if phases[0].releases:
            return self._segmented(phases[0])
        return [self._view(phase, phases[0].mechanism.sees == "screened") for phase in phases]

    def _view(self, phase: Phase, after_screen: bool) -> View:
        planned, seed = phase.mechanism, self.options.seed
        if planned.sees == "original":
            # What the screen hides is private too, and it can stand before the first secret.
            partly = planned.name == PRIVATE_SEGMENTS and not after_screen
            encoder = self._scoring(from_first_secret) if partly else self.encoder
            return View(self.units, encoder, None, seed)
        # Rounding ties a fill, however slightly, to its batch, which a noised phase cannot allow.
        fills = self.options.replacement in ("auto", "fills") and not planned.noise_multiplier
        if planned.sees == "redacted" and planned.name != CRT_PRIVATE and not fills:
            return View(self.units, self.encoder, self._replacer, seed)
        count = len(self.subset if planned.name == SUBSET else self.units)
        reached = _reached(count, phase, seed)
        seen = self._seen(planned, reached)
        if isinstance(self.encoder, ClassEncoder) and planned.sees == "screened":
            seen = _legible(seen)
        if fills:
            seen = self._filled(seen, reached)
        return View(_spread(seen, reached, count), self.encoder, self._replacer, seed)

    def _seen(self, planned: Mechanism, indices: Sequence[int]) -> Sequence[Unit]:
        """These units redacted and, as the phase needs, screened or routed."""
        redacted = self._redacted(self.subset if planned.name == SUBSET else self.units)
        if planned.name in (CRT_PUBLIC, CRT_PRIVATE):
            screened, private = self._all_screened, planned.name == CRT_PRIVATE
            return _at(indices, lambda index: route(redacted[index], screened[index], private))
        chosen = _at(indices, redacted.__getitem__)
        screens = planned.sees == "screened" and planned.name != SUBSET
        return self._screened(chosen) if screens else chosen

    def _filled(self, units: Sequence[Unit], indices: Sequence[int]) -> Sequence[Unit]:
        fill = self._public.filler(people=self.options.replacement == "fills")

        def work(block: list[Unit], places: Sequence[int]) -> list[Unit]:
            return fill(block, [indices[place] for place in places], self.options.seed)

        return self._each("Writing replacements", units, work)

    def _segmented(self, public: Phase) -> list[View]:
        """Both passes of Selective-DPSGD with a noised state read originals, cut at their spans."""
        units = self.units
        if public.mechanism.sees == "screened":
            triple = self.units, self._redacted(self.units), self._all_screened
            units = Computed(len(units), lambda i: list(map(_restored, *(u[i] for u in triple))))
        view = View(units, self.encoder, None, self.options.seed)
        return [view, replace(view, encoder=self._scoring(secrets_and_next))]

    def _scoring(self, targets: Callable[[Record], Ranges]) -> Encoder:
        assert isinstance(self.encoder, Encoder)
        return self.encoder.scoring(targets)

    def _redacted(self, units: Sequence[Unit]) -> Sequence[Unit]:
        view = View(units, self.encoder, self._replacer, self.options.seed)
        return Computed(len(units), lambda index: view.replaced(index, step=-1))

    def _screened(self, units: Sequence[Unit]) -> Sequence[Unit]:
        return self._each("Screening", units, lambda block, _: self._public.screen(block))

    def _each(
        self,
        title: str,
        units: Sequence[Unit],
        work: Callable[[list[Unit], Sequence[int]], Iterable[Unit]],
    ) -> Sequence[Unit]:
        with self.progress(title) as show:
            return transformed(units, work, self.processes, show)

    @cached_property
    def _all_screened(self) -> Sequence[Unit]:
        return self._screened(self._redacted(self.units))

    @cached_property
    def _replacer(self) -> Replacer:
        return Masks() if self.options.replacement == "masks" else Fakes()

    @cached_property
    def _public(self) -> PublicModel:
        return PublicModel(self.model, self.encoder.tokenizer, self.allowed)


def _reached(count: int, phase: Phase, seed: int) -> Sequence[int]:
    """The units that a phase can get to, in order. A short noise-free one needs only a few."""
    visits = phase.batch_size * phase.mechanism.steps
    if phase.mechanism.noise_multiplier or visits >= count:
        return range(count)
    return sorted(islice(public_order(count, seed), visits))


def _at(indices: Sequence[int], unit: Callable[[int], Unit]) -> Sequence[Unit]:
    return Computed(len(indices), lambda place: unit(indices[place]))


def _spread(units: Sequence[Unit], indices: Sequence[int], count: int) -> Sequence[Unit]:
    """The units at these indices, among empty ones."""
    if len(indices) == count:
        return units
    places = {index: place for place, index in enumerate(indices)}
    return Computed(count, lambda index: units[places[index]] if index in places else ())


def _legible(units: Sequence[Unit]) -> Sequence[Unit]:
    """Leave out texts of which too little shows: the evidence for their class is likely hidden."""
    return Computed(
        len(units), lambda i: [r for r in units[i] if masked_share([r]) <= _MOST_HIDDEN]
    )


def _restored(original: Record, redacted: Record, screened: Record) -> Record:
    """The original text, with the screen's spans beside the detector's."""
    values = (original.text[start:end] for start, end, _ in original.spans)
    detected, spans = set(redacted.spans), iter(screened.spans)
    return replace_spans(
        screened, lambda seen, _: next(values) if next(spans) in detected else seen
    )
