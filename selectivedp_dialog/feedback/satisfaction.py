"""Whether a user was content with a reply.

Two classifiers read a pair each: the message before with the reply, and the reply with the user's
next message. Their log odds add up. A reranker has no next message, and uses the first alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from selectivedp.records import Record
from selectivedp_dialog.data.conversation import USER, Conversation, chat_of
from selectivedp_dialog.pipeline.encoders import Classifier

GOOD, BAD = "good", "bad"


def turn_pair(conversation: Conversation, turn: int, with_next: bool) -> tuple[str, str]:
    first = turn if with_next else turn - 1
    return conversation.text(first), conversation.text(first + 1)


def rated_examples(conversation: Conversation, with_next: bool) -> Iterator[Record]:
    """A record for each turn with a verdict, and for a reranker each written correction too."""
    verdicts = conversation.verdicts().items()
    pairs = [(turn_pair(conversation, turn, with_next), is_good) for turn, is_good in verdicts]
    for turn, text in () if with_next else conversation.corrections.items():
        pairs.append(((conversation.text(turn - 1), text), True))
    for texts, is_good in pairs:
        chat = chat_of((USER, text) for text in texts)
        yield replace(chat, unit=conversation.chat.unit, label=GOOD if is_good else BAD)


def odds_good(classifier: Classifier, pairs: Sequence[tuple[str, str]]) -> Tensor:
    """The log odds that each pair's reply is good."""
    logits = classifier.logits([each[0] for each in pairs], [each[1] for each in pairs])
    return logits[:, classifier.labels.index(GOOD)] - logits[:, classifier.labels.index(BAD)]
