"""The filter for replies that repeat or contradict the conversation."""

import re
from collections.abc import Sequence
from pathlib import Path

from selectivedp_dialog.data.conversation import BOT, USER, Message
from selectivedp_dialog.guards.repetition import REPEATS
from selectivedp_dialog.mistakes.profiles import WANTS, Profile, claims, profiles, question
from selectivedp_dialog.pipeline.encoders import NLI_MODEL, Classifier, public_classifier
from selectivedp_dialog.pipeline.parts import Candidate, Context, SavedPart
from selectivedp_dialog.text import addresses, overlap, plain, sentences

ASKS_AGAIN = "asks what has been answered"
CONTRADICTS, MISTAKES_USER = "contradicts the bot", "is at odds with what the user has said"

_RELATED, _SAME = 0.2, 0.5  # overlaps from which NLI reads a pair, and at which it is a repeat
_SURE = 0.8
_REMEMBERED = 60  # of the bot's own sentences
_SAY_AGAIN = re.compile(r"\b(?:again|repeat|pardon|remind|what was)\b")


class Consistency(SavedPart):
    """Drops a candidate that repeats the bot, asks again, or conflicts with a speaker's profile.

    Args:
        nli: Finds the repeats and contradictions that words and slots do not; by default
            nli-MiniLM2-L6-H768.
    """

    name = "consistency"

    def __init__(self, nli: Classifier | None = None) -> None:
        self.nli = nli or public_classifier(NLI_MODEL)

    def check(self, context: Context, candidates: list[Candidate]) -> None:
        found = self.faults(context.messages, [each.text for each in candidates])
        for candidate, fault in zip(candidates, found, strict=True):
            is_wanted = context.plan.may_repeat and fault in (REPEATS, ASKS_AGAIN)
            candidate.dropped = None if is_wanted else fault

    def faults(self, messages: Sequence[Message], replies: Sequence[str]) -> list[str | None]:
        """What is wrong with each reply to these messages, if anything."""
        known, earlier = profiles(messages), _own_sentences(messages)
        last = messages[-1].content if messages and messages[-1].role == USER else ""
        found: list[str | None] = []
        pairs = []
        for index, reply in enumerate(replies):
            found.append(None)
            for new in sentences(reply):
                found[index] = found[index] or _against_profiles(new, known)
                may_repeat = _answers(last, new)
                for old, is_open in earlier:
                    if (shared := overlap(new, old)) >= _SAME and not (may_repeat or is_open):
                        found[index] = found[index] or (ASKS_AGAIN if "?" in new else REPEATS)
                    elif shared >= _RELATED and ("?" in new) == ("?" in old):
                        pairs.append((index, old, new, may_repeat or is_open))
        pairs = [pair for pair in pairs if not found[pair[0]]]
        chances = self.nli.logits([p[1] for p in pairs], [p[2] for p in pairs]).softmax(-1)
        for (index, _, new, may_repeat), row in zip(pairs, chances.tolist(), strict=True):
            by_label = dict(zip(self.nli.labels, row, strict=True))
            if by_label["contradiction"] > _SURE and "?" not in new:
                found[index] = CONTRADICTS
            elif by_label["entailment"] > _SURE and not may_repeat:
                found[index] = found[index] or REPEATS
        return found

    def save(self, folder: Path) -> None:
        """It has no weights of its own."""

    @classmethod
    def load(cls, folder: Path) -> "Consistency":
        return cls()


def _own_sentences(messages: Sequence[Message]) -> list[tuple[str, bool]]:
    """Each with whether it is a question that the user met with only another, or with nothing."""
    found = []
    for message, after in zip(messages, [*messages[1:], Message(USER, "")], strict=False):
        if message.role == BOT:
            answered = any("?" not in sentence for sentence in sentences(after.content))
            found += [(s, "?" in s and not answered) for s in sentences(message.content)]
    return found[-_REMEMBERED:]


def _answers(message: str, sentence: str) -> bool:
    """Whether the user has asked for what this statement says."""
    asked = " ".join(each for each in sentences(message) if "?" in each)
    is_wanted = addresses(sentence, asked) or bool(_SAY_AGAIN.search(plain(asked)))
    return is_wanted and "?" not in sentence


def _against_profiles(sentence: str, known: dict[str, Profile]) -> str | None:
    if question(sentence) in known[USER]:
        return ASKS_AGAIN
    if any(known[BOT].get(slot, value) != value for slot, value in claims(sentence)):
        return CONTRADICTS
    user = {WANTS: "not yet"} | known[USER]
    if any(user.get(slot, value) != value for slot, value in claims(sentence, about_other=True)):
        return MISTAKES_USER
    return None
