"""From one rated conversation to what the bot should have said in it."""

import random
from dataclasses import dataclass, replace
from typing import NamedTuple

from selectivedp.records import Record
from selectivedp_dialog.data.conversation import BOT, USER, Conversation, Message, chat_of
from selectivedp_dialog.feedback.satisfaction import odds_good, turn_pair
from selectivedp_dialog.pipeline.encoders import Classifier, Embedder
from selectivedp_dialog.pipeline.generator import Generator
from selectivedp_dialog.text import overlap

_CANDIDATES, _CONTEXT_TURNS = 8, 5
_RELEVANT, _SAME = 0.25, 0.8


class Lesson(NamedTuple):
    """A conversation's `verdicts` on all the bot's turns, and `corrections` of some bad ones."""

    conversation: Conversation
    verdicts: dict[int, bool]
    corrections: dict[int, str]

    def records(self) -> list[Record]:
        """The chat, of which only good turns are learned, then each correction in its context."""
        chat, messages = self.conversation.chat, self.conversation.messages()
        turns = (t._replace(learned=self.verdicts.get(i, False)) for i, t in enumerate(chat.turns))
        fixed = (
            last_learned(messages[:i], text, chat.unit) for i, text in self.corrections.items()
        )
        return [replace(chat, turns=tuple(turns)), *fixed]


@dataclass(frozen=True)
class Teacher:
    """Both classifiers label turns, and `reranker` picks among what the `corrector` writes."""

    satisfaction: Classifier
    reranker: Classifier
    corrector: Generator
    embedder: Embedder

    def lesson(self, conversation: Conversation, rng: random.Random) -> Lesson:
        """It depends on no other conversation, as a unit's view must not."""
        verdicts = conversation.verdicts()
        others = [turn for turn in conversation.bot_turns() if turn not in verdicts]
        odds = odds_good(self.reranker, [turn_pair(conversation, t, False) for t in others])
        odds += odds_good(self.satisfaction, [turn_pair(conversation, t, True) for t in others])
        verdicts |= dict(zip(others, (odds > 0).tolist(), strict=True))
        corrections = dict(conversation.corrections)
        for turn, is_good in verdicts.items():
            needed = not is_good and turn not in corrections and self._usable(conversation, turn)
            if needed and (text := self._corrected(conversation, turn, rng)):
                corrections[turn] = text
        return Lesson(conversation, verdicts, corrections)

    def _usable(self, conversation: Conversation, turn: int) -> bool:
        """Feedback helps if it is about the matter in hand; "that makes no sense" is not."""
        around = [conversation.text(index) for index in (turn - 1, turn + 2)]
        texts = [feedback_on(conversation, turn), *filter(None, around)]
        if not (texts[0] and texts[1:]):
            return False
        vectors = self.embedder(texts)
        return float((vectors[1:] @ vectors[0]).max()) >= _RELEVANT

    def _corrected(self, conversation: Conversation, turn: int, rng: random.Random) -> str | None:
        """The best new reply; None if the reranker finds them all bad."""
        prefix = self.corrector.read(second_try(conversation, turn))
        samples = self.corrector.sample(prefix, _CANDIDATES, rng)
        old = conversation.text(turn)
        texts = [s.text for s in samples if s.whole and s.text and overlap(s.text, old) < _SAME]
        odds = odds_good(self.reranker, [(conversation.text(turn - 1), text) for text in texts])
        return texts[int(odds.argmax())] if (odds > 0).any() else None


def feedback_on(conversation: Conversation, turn: int) -> str:
    """What the user wrote about a reply, or else said next."""
    return conversation.feedback.get(turn) or conversation.text(turn + 1)


def second_try(conversation: Conversation, turn: int) -> list[Message]:
    """What the corrector reads: the context, the bad reply and the feedback."""
    messages = conversation.messages()[max(0, turn - _CONTEXT_TURNS) : turn + 1]
    return [*messages, Message(USER, feedback_on(conversation, turn))]


def last_learned(context: list[Message], reply: str, unit: str | None) -> Record:
    """A chat in which only this last reply has a loss."""
    chat = chat_of([*((each.role, each.content) for each in context), (BOT, reply)])
    turns = (*(turn._replace(learned=False) for turn in chat.turns[:-1]), chat.turns[-1])
    return replace(chat, turns=turns, unit=unit)
