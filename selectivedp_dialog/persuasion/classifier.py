"""Which strategy a sentence uses, from the sentence, its turn's number and the turn before."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from selectivedp.records import Record, with_tags
from selectivedp_dialog.data.conversation import NO_STRATEGY, USER, Conversation, chat_of, tagged
from selectivedp_dialog.pipeline.encoders import Classifier
from selectivedp_dialog.text import sentences

_LAST_TURN = 10  # later ones count as this


def labelled_examples(conversation: Conversation) -> Iterator[Record]:
    """A record for each labelled sentence, in the conversation's unit."""
    for turn, start, end, strategy in conversation.sentences:
        before = conversation.content(turn - 1) if turn else Record("")
        example = _example(conversation.content(turn, start, end), before, turn)
        yield replace(example, unit=conversation.chat.unit, label=strategy)


class StrategyClassifier(Classifier):
    @property
    def strategies(self) -> list[str]:
        return [name for name in self.labels if name != NO_STRATEGY]

    def predict(self, examples: Sequence[Record]) -> list[str]:
        pairs = [[m["content"] for m in with_tags(each).messages()] for each in examples]
        logits = self.logits([pair[0] for pair in pairs], [pair[1] for pair in pairs])
        return [self.labels[index] for index in logits.argmax(-1).tolist()]

    def used(self, replies: Sequence[tuple[str, str, int]]) -> list[list[str]]:
        """The strategies in each (reply, message before it, index of its turn), in order."""
        examples = [
            [_example(Record(sentence), Record(before), turn) for sentence in sentences(reply)]
            for reply, before, turn in replies
        ]
        found = iter(self.predict([example for own in examples for example in own]))
        return [[s for s in islice(found, len(own)) if s != NO_STRATEGY] for own in examples]

    def tagged_chat(self, view: Conversation) -> Record:
        """The chat with each reply's tag, as the generator is trained on it."""
        return tagged(view.chat, first_strategies(strategies_by_turn(view, view, self)))


def strategies_by_turn(
    conversation: Conversation, view: Conversation, classifier: StrategyClassifier
) -> dict[int, list[str]]:
    """The strategies of the bot's turns: as labelled, or else as the classifier reads `view`."""
    found: dict[int, list[str]] = {}
    for sentence in conversation.sentences:
        own = found.setdefault(sentence.turn, [])
        own += [sentence.strategy] * (sentence.strategy != NO_STRATEGY)
    texts = ["", *(message.content for message in view.messages())]
    others = [turn for turn in conversation.bot_turns() if turn not in found]
    read = classifier.used([(texts[turn + 1], texts[turn], turn) for turn in others])
    return found | dict(zip(others, read, strict=True))


def first_strategies(used: dict[int, list[str]]) -> dict[int, str]:
    """A reply's tag is the first strategy in it."""
    return {turn: names[0] for turn, names in used.items() if names}


def _example(sentence: Record, before: Record, turn: int) -> Record:
    return chat_of([(USER, sentence), (USER, before)], {0: f"{min(turn // 2, _LAST_TURN)}"})
