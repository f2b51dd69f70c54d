"""Not saying the same thing twice, unless the user asks for it."""

import re
from itertools import pairwise

from selectivedp_dialog.data.conversation import BOT, USER
from selectivedp_dialog.guards.kinds import kinds
from selectivedp_dialog.guards.likeness import Repeat, near_repeats
from selectivedp_dialog.pipeline.encoders import SMALL_ENCODER, public_embedder
from selectivedp_dialog.pipeline.parts import Candidate, Context, Part
from selectivedp_dialog.text import addresses, content_words, plain, sentences, words

REPEATS = "repeats the bot"

_SAY_AGAIN = re.compile(
    r"\b(?:repeat(?! after| prescription)|remind me(?! to)|pardon)\b"
    r"|\b(?:say|tell|send|give|explain|what|where|when|who|which|how)\b"
    r"[^.?!]*\b(?:again|once more|one more time)\b"
)
_COMPLAINT = re.compile(
    r"\b(?:stop|quit|keep|why|always|joke|yourself|same thing)\b"
    r"|\b(?:don't|dont|do not|never) (?:\w+ )?(?:say|repeat|tell)\b"
)
_OF_ASKING = content_words(
    "repeat remind pardon say said tell told send resend explain sorry just time didn't did catch "
    "hear missed message reply answer sentence thing ok okay run come"
)
_QUESTION = re.compile(
    r"\?|^(?:\w+,? )?(?:what|which|who|where|when|why|how|is|are|was|do|does|did|can|could"
    r"|tell me (?:about|of|the|your|wh\w+|how))\b"
)
_WANTS_NEW = re.compile(r"\b(?:else|another|other|different|tell me more|any more)\b")

_IS_KIND = 0.5  # a score of `kinds`
_SAME_QUESTION, _RELATED = 0.8, 0.4  # cosines
_REMEMBERED = 40  # exchanges
_BONUS = 20.0  # above any ranker's


class Repetition(Part):
    """Drops a candidate that nearly repeats an earlier reply, or one of its sentences.

    The bot may repeat itself when the user asks it to, or asks a question that it has answered.
    """

    def prepare(self) -> None:
        kinds("follow_ups")

    def plan(self, context: Context) -> None:
        if context.said() and context.last:
            context.plan.may_repeat = _wants_repeat(context.last) or _asks_same_question(context)

    def propose(self, context: Context) -> list[Candidate]:
        """The reply that the user wants again: the last on the subject that they name, if any."""
        if not (context.plan.may_repeat and _wants_repeat(context.last)):
            return []
        subject = content_words(context.last) - _OF_ASKING
        if not subject:
            return [Candidate(context.said()[-1], score=_BONUS)]
        for question, reply in reversed(_exchanges(context)):
            if addresses(f"{question} {reply}", " ".join(subject)):
                return [Candidate(reply, score=_BONUS)]
        return []

    def check(self, context: Context, candidates: list[Candidate]) -> None:
        earlier = [] if context.plan.may_repeat else context.said()
        # With nothing new to answer, a generator tends to reword what it has said.
        strict = bool(earlier) and _is_nudge(context.last)
        found = near_repeats([each.text for each in candidates], earlier, strict)
        if any(found) and _is_question_of_fact(context.last):
            found = [[each for each in own if not _answers(each, context.last)] for own in found]
            if all(found):  # an old answer that may fit is better than none
                found = _less_related(found, context)
        for candidate, repeats in zip(candidates, found, strict=True):
            if repeats or _repeats_itself(candidate.text):
                candidate.dropped = REPEATS


def _wants_repeat(message: str) -> bool:
    text = plain(message)
    if _COMPLAINT.search(text):
        return False
    [scores] = kinds("follow_ups").scores([text])
    return scores["again"] >= _IS_KIND or bool(_SAY_AGAIN.search(text))


def _is_nudge(message: str) -> bool:
    """Whether it is like "ok" or "go on"."""
    [scores] = kinds("follow_ups").scores([message])
    return scores["nudge"] >= _IS_KIND


def _is_question_of_fact(message: str) -> bool:
    """As "why?", "what else?" and "can you tell me a joke?" are not."""
    text = plain(message)
    if _WANTS_NEW.search(text) or not any(map(_QUESTION.search, sentences(text))):
        return False
    [scores] = kinds("follow_ups").scores([text])
    return scores["other"] >= _IS_KIND


def _asks_same_question(context: Context) -> bool:
    if not _is_question_of_fact(context.last):
        return False
    questions = [question for question, _ in _exchanges(context)]
    return any(cosine >= _SAME_QUESTION for cosine in _cosines(context.last, questions))


def _answers(repeat: Repeat, question: str) -> bool:
    """Whether the passage states what the question asks for, or is as short as "Yes."."""
    if "?" in repeat.passage:
        return False
    return addresses(repeat.passage, question) or len(words(repeat.passage)) <= 2


def _less_related(found: list[list[Repeat]], context: Context) -> list[list[Repeat]]:
    """Without the repeats of replies that were on the subject of this question."""
    exchanges = _exchanges(context)
    by_question = _cosines(context.last, [question for question, _ in exchanges])
    by_reply = _cosines(context.last, [reply for _, reply in exchanges])
    related = {
        reply
        for (_, reply), *cosines in zip(exchanges, by_question, by_reply, strict=True)
        if max(cosines) >= _RELATED
    }
    return [[each for each in own if each.earlier not in related] for own in found]


def _repeats_itself(reply: str) -> bool:
    said = [tuple(words(each)) for each in sentences(reply) if len(words(each)) > 1]
    return len(set(said)) < len(said)


def _exchanges(context: Context) -> list[tuple[str, str]]:
    """The bot's latest replies, each after the user's message that it answered, if any."""
    first = context.messages[0]
    found = [("", first.content)] if first.role == BOT else []
    for before, message in pairwise(context.messages):
        if message.role == BOT:
            found.append((before.content if before.role == USER else "", message.content))
    return found[-_REMEMBERED:]


def _cosines(text: str, others: list[str]) -> list[float]:
    vectors = public_embedder(SMALL_ENCODER)([text, *others])
    return (vectors[1:] @ vectors[0]).tolist()
