"""Selective-DPSGD (Shi et al. 2022), for recurrent models: public and private steps alternate.

With a free state, the public steps read redacted text. With a noised state they read the public
segments of the originals, each from a clipped and noised copy of the state that a secret left.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from torch import Tensor

from selectivedp.encoding import Encoder, Example
from selectivedp.engine import Engine, Privacy
from selectivedp.errors import InputError
from selectivedp.models import ModelFacts
from selectivedp.options import PrivacyOptions
from selectivedp.recipes.jft import FIRST_PHASE_OPTIONS, first_phase
from selectivedp.recipes.losses import GradientSource, Loss, Trainee
from selectivedp.recipes.noise import for_epsilon
from selectivedp.recipes.phase import Phase, Recipe, Releases, Schedule
from selectivedp.records import Unit
from selectivedp.views import Batches, Encoded, Original, Segmented, View
from selectivedp.views.segments import Segment, from_first_secret, secrets_and_next, segments

STATE_CLIP = 0.01
STATE_RELEASES = 8  # for a unit, at each visit

_STATES = Releases("state", per_visit=STATE_RELEASES, epsilon_share=0.25)
_PUBLIC_SCHEDULE = Schedule(window=(0.0, 0.6))
_PRIVATE_SCHEDULE = Schedule(alternates=True, window=(0.4, 1.0))


def _phases(options: PrivacyOptions, model: ModelFacts) -> list[Phase]:
    if not (model.recurrent and model.task == "causal"):
        raise InputError(
            "selective-dpsgd trains a recurrent language model, such as lstm or gru; "
            "use the method jft for anything else"
        )
    # Teachers would each need released states of their own.
    first = first_phase(options, "screened" if options.state == "noised" else "cross-fitted")
    public = replace(first, schedule=_PUBLIC_SCHEDULE)
    screened = public.view.sees == "screened"
    private: View
    if options.state == "noised":
        if public.noise is not None or options.first_phase in ("subset", "cross-fitted"):
            raise InputError("a noised state needs the first phase screened or plain")
        public = replace(public, view=Segmented(screened), loss=_PublicSegments(), releases=_STATES)
        private = Segmented(screened, targets=secrets_and_next)
    elif screened:  # what the screen hides is private too, and can stand before the first secret
        private = Original()
    else:
        private = Original(targets=from_first_secret)
    return [public, Phase("private-segments", private, for_epsilon, schedule=_PRIVATE_SCHEDULE)]


SELECTIVE_DPSGD = Recipe("selective-dpsgd", _phases, honours=(*FIRST_PHASE_OPTIONS, "state"))


class _Link(NamedTuple):
    """A segment, its own first example, and the example that starts from the state after it."""

    segment: Segment
    first: Example
    following: Example


class _PublicSegments(Loss):
    """The cross-entropy of public segments, which a secret reaches only through released states."""

    def gradients(self, batches: Batches, trainee: Trainee) -> GradientSource:
        assert isinstance(batches, Encoded) and isinstance(batches.encoder, Encoder)
        assert trainee.release_noise
        units, encoder, engine = batches.units, batches.encoder, trainee.engine()
        for_states = Privacy(STATE_CLIP, trainee.release_noise, trainee.entropy)

        def source(
            indices: Sequence[int], step: int, divisor: float, privacy: Privacy | None
        ) -> dict[str, Tensor]:
            cut = [_cut(units[index], encoder) for index in indices]
            _release_states([links for _, links in cut], engine, for_states)
            return engine.gradient([examples for examples, _ in cut], divisor, privacy)

        return source


def _cut(unit: Unit, encoder: Encoder) -> tuple[list[Example], list[_Link]]:
    """The examples of a unit's public segments, and the links from each segment to the next."""
    examples: list[Example] = []
    links: list[_Link] = []
    for record in unit:
        own = list(segments(record, encoder))
        chunks = [encoder.chunks(segment.public, segment.public) for segment in own]
        examples += [chunk for each in chunks for chunk in each]
        firsts = [each[0] if each else {} for each in chunks]
        links += [_Link(each, *pair) for each, pair in zip(own, pairwise(firsts), strict=False)]
    return examples, links


def _release_states(chains: list[list[_Link]], engine: Engine, privacy: Privacy) -> None:
    """Give examples their starting states, at most `STATE_RELEASES` of each unit's.

    A segment after that many starts from zero, as a record's first does.
    """
    for turn in range(min(STATE_RELEASES, max(map(len, chains), default=0))):
        links = [chain[turn] for chain in chains if turn < len(chain)]
        reads = [
            {"input_ids": segment.public + segment.private, "state": first.get("state")}
            for segment, first, _ in links
        ]
        for link, state in zip(links, engine.release_states(reads, privacy), strict=True):
            link.following["state"] = state
