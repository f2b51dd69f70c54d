"""The part that gives a bot a persona."""

from typing import Any

from selectivedp import InputError
from selectivedp.files import StrPath
from selectivedp_dialog.data.lines import read_sentences
from selectivedp_dialog.persona.decoding import Pabst
from selectivedp_dialog.persona.stories import Stories
from selectivedp_dialog.pipeline.encoders import (
    NLI_MODEL,
    SMALL_ENCODER,
    public_classifier,
    public_embedder,
)
from selectivedp_dialog.pipeline.parts import Candidate, Context, Part

_BONUS = 1.0


class Persona(Part):
    """Picks the sentence of the `persona` that fits a turn, and a story, and decodes towards both.

    Args:
        persona: A public file with a sentence on each line.
        stories: A public file with a story on each line.
        settings: `lambda_d` weighs the story and `lambda_c` the persona. `gamma` is the generator's
            share of the logits, and `iterations` the number of passes.
    """

    def __init__(self, persona: StrPath, stories: StrPath | None = None, **settings: Any) -> None:
        self.sentences, self._embed = _read(persona), public_embedder(SMALL_ENCODER)
        self._vectors, self._settings = self._embed(self.sentences), settings
        self.stories = None if stories is None else Stories(_read(stories))
        self._decoder: Pabst | None = None

    def plan(self, context: Context) -> None:
        """A sentence that the bot has already spoken of counts for less."""
        asked, *said = self._embed([context.last, *context.said()[-8:]]) @ self._vectors.T
        fits = asked - sum((each - 0.4).relu() for each in said)
        plan = context.plan
        plan.persona = self.sentences[int(fits.argmax())]
        plan.story = self.stories.find(plan.persona) if self.stories else None
        plan.public += filter(None, [*self.sentences, plan.story])

    def propose(self, context: Context) -> list[Candidate]:
        """Each pass's reply. The best are preferred to the plain samples."""
        generator, plan = context.generator, context.plan
        if self._decoder is None or self._decoder.generator is not generator:
            self._decoder = Pabst(generator, public_classifier(NLI_MODEL), **self._settings)
        seed = context.rng.getrandbits(63)
        _, *passes = self._decoder.decode(
            context.planned, plan.persona or "", plan.story or "", seed
        )
        merits = self._decoder.merits(context.planned, passes, plan.persona or "")
        scored = zip(map(generator.written, passes), (merits - merits.max()).tolist(), strict=True)
        return [Candidate(each.text, each.whole, score=_BONUS + merit) for each, merit in scored]


def _read(path: StrPath) -> list[str]:
    if not (lines := read_sentences(path)):
        raise InputError(f"{path} is empty")
    return lines
