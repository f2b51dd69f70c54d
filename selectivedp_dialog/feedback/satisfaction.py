"""Whether a user was content with a reply."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from selectivedp.records import Record
from selectivedp_dialog.data.conversation import USER, Conversation, chat_of
from selectivedp_dialog.pipeline.encoders import Classifier

GOOD, BAD = "good", "bad"
_WORDS = 24  # of each message, so that none crowds out another


def pair(before: str, reply: str, after: str | None = None) -> tuple[str, str]:
    """What a classifier reads: with the user's next message, or as a reranker must, without."""
    before = " ".join(before.split()[-_WORDS:])
    if after is None:
        return before, reply
    return f"{before} | {' '.join(reply.split()[:_WORDS])}", after


def turn_pair(conversation: Conversation, turn: int, with_next: bool) -> tuple[str, str]:
    before, reply, after = (conversation.text(index) for index in (turn - 1, turn, turn + 1))
    return pair(before, reply, after if with_next else None)


def rated_examples(conversation: Conversation, with_next: bool) -> Iterator[Record]:
    """A record for each turn with a verdict, and for a reranker each written correction too."""
    pairs = [
        (turn_pair(conversation, t, with_next), ok) for t, ok in conversation.verdicts().items()
    ]
    for turn, text in () if with_next else conversation.corrections.items():
        pairs.append((pair(conversation.text(turn - 1), text), True))
    for texts, is_good in pairs:
        chat = chat_of((USER, text) for text in texts)
        yield replace(chat, unit=conversation.chat.unit, label=GOOD if is_good else BAD)


def chances_good(classifier: Classifier, pairs: Sequence[tuple[str, str]]) -> list[float]:
    logits = classifier.logits([each[0] for each in pairs], [each[1] for each in pairs])
    return logits.softmax(-1)[:, classifier.labels.index(GOOD)].tolist()
