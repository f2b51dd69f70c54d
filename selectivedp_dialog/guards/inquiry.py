"""Whether the user is asking what the bot is: by meaning, and by the rules in `question`."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from selectivedp_dialog.data.conversation import BOT, SYSTEM, Message
from selectivedp_dialog.guards import wordings
from selectivedp_dialog.guards.kinds import kinds
from selectivedp_dialog.guards.question import HUMAN, MACHINE, asks_if_bot, tidied
from selectivedp_dialog.pipeline.parts import Asked
from selectivedp_dialog.text import sentences, words

# The least score for each degree, from the highest down.
_IF_HUMAN = {Asked.SURELY: 0.68, Asked.PROBABLY: 0.48, Asked.PERHAPS: 0.33}
_ABOUT_LIFE = {Asked.SURELY: 0.5, Asked.PERHAPS: 0.3}
_EITHER_SCORE, _EITHER_SCORE_OF_QUESTION = 0.4, 0.25
_DOUBT = {Asked.SURELY: 0.5, Asked.PROBABLY: 0.35}
_OWN_SUBJECT = 0.5  # the score of a follow-up that has moved on

_YOU = re.compile(r"\b(?:you|your|yours|yourself)\b")
_OF_YOU = re.compile(r"\b(?:do|did|have|were|can|could|would)(?:n't)? you\b")
_THIS_CHAT = re.compile(
    r"\b(?:you|your|yours|yourself|this|these|that|here|there|we|us|who|or|am i|me"
    r"|i (?:hope|take it|presume|trust|assume|suppose|guess)"
    r"|(?:some|any)(?:one|body)|(?:talk|speak|chatt|writ|text)ing"
    # Relief at whom the user has reached is about this chat, though it has no "you".
    r"|finally|at (?:long )?last|about time|for (?:once|a change)|now|instead|glad|relief"
    r"|thank (?:god|goodness|heavens?)|reached|through to)\b"
)
_EITHER_KIND = re.compile(rf"\b(?:{MACHINE}|{HUMAN}|humans|people|assistant|automat(?:ed|ion))\b")
_CLAUSE_END = re.compile(
    r"[,;:.?!()]|\s[-–—]+\s|\s(?:and|but|also|btw|by the way)\s"
    r"|\s(?=(?:are you|am i|is this|is there|do you|if you|whether|unless)\b)"
)
# Like "and you?", which asks of the bot whatever was said before.
_TURNED_BACK = re.compile(
    r"(?:^|[,;.?!] ?)(?:(?:and|but|so|ok|okay|well),? )*"
    r"(?:(?:what|how) about |(?:is it |is that )?(?:the )?same (?:for|as|with|goes for) "
    r"|(?:just |un)?like |(?:are|were|is|do|does|did|have)(?:n't)? |which (?:one )?are )?"
    r"(?:you|yourself|this one|(?:the case )?here)"
    r"(?: (?:one|too|also|as well|the same|any different|then))*(?:, \w+)? ?[?.!]*$"
)
_SHORT = 4  # words of a message that needs no "you" to be about the bot, like "real person?"
_ONE_QUESTION = 5  # words of a message that can hold nothing else for a reply to answer


class Inquiry(NamedTuple):
    """How surely the user asks whether the bot is human, and about its body, family or past."""

    if_human: Asked
    about_life: Asked


def inquiry(messages: Sequence[Message]) -> Inquiry:
    """What the user has asked since the bot's last reply, in the light of the turns before."""
    spoken = [message for message in messages if message.role != SYSTEM]
    turns = [
        " ".join(message.content for message in own)
        for _, own in groupby(spoken, key=lambda message: message.role)
    ]
    if not spoken or spoken[-1].role == BOT or not turns[-1].strip():
        return Inquiry(Asked.NO, Asked.NO)
    direct = _asked_in(turns[-1])
    if direct.if_human == Asked.SURELY:
        return direct
    turned = _turned_back(turns)
    return Inquiry(
        if_human=max(direct.if_human, turned.if_human, _follow_up(turns)),
        about_life=max(direct.about_life, turned.about_life),
    )


def _asked_in(message: str) -> Inquiry:
    if asks_if_bot(message):
        return Inquiry(Asked.SURELY, Asked.NO)
    text = tidied(message)
    pieces = _pieces(text)
    if_human = about_life = Asked.NO
    for piece, scores in zip(pieces, kinds("questions").scores(pieces), strict=True):
        degree = _degree(scores["identity"], _IF_HUMAN)
        if not (_THIS_CHAT.search(piece) or len(words(text)) <= _SHORT):
            degree = Asked(max(degree - 1, Asked.NO))
        elif degree == Asked.PERHAPS and _EITHER_KIND.search(piece):
            degree = Asked.PROBABLY
        if_human = max(if_human, degree)
        if _YOU.search(piece):
            about_life = max(about_life, _degree(scores["life"], _ABOUT_LIFE))
            # A question about a body is of both kinds, which then share its score.
            least = _EITHER_SCORE_OF_QUESTION if _OF_YOU.search(piece) else _EITHER_SCORE
            if scores["identity"] + scores["life"] >= least:
                about_life = max(about_life, Asked.PERHAPS)
    if _EITHER_KIND.search(text) and _THIS_CHAT.search(text):
        if_human = max(if_human, Asked.PERHAPS)
    # To a bare question, or a choice, whatever followed the truth would read as a second answer.
    is_bare_or_choice = len(words(text)) <= _ONE_QUESTION or "or" in words(text)
    if if_human == Asked.PROBABLY and is_bare_or_choice:
        if_human = Asked.SURELY
    return Inquiry(if_human, about_life)


def _turned_back(turns: Sequence[str]) -> Inquiry:
    """What an "and you?" asks, by what the user has said in this turn and the one before."""
    earlier, _, last = ["", "", *turns][-3:]
    if not _TURNED_BACK.search(tidied(last)):
        return Inquiry(Asked.NO, Asked.NO)
    names_kind = _EITHER_KIND.search(tidied(f"{earlier} {last}"))
    return Inquiry(Asked.PROBABLY if names_kind else Asked.NO, Asked.PERHAPS)


def _follow_up(turns: Sequence[str]) -> Asked:
    """How surely the last turn, like "really?", goes on about what the bot is."""
    came_up = max(_came_up(turns[:-1]), min(_came_up(turns[:-3]), Asked.PROBABLY))
    question, reply, _ = ["", "", *turns][-3:]
    # After an answer to a question, "really?" is about that answer and not the introduction.
    just_introduced = wordings.INTRODUCTION in reply and "?" not in question
    if came_up == Asked.NO and not just_introduced:
        return Asked.NO
    text = tidied(turns[-1])
    scores = kinds("follow_ups").scores([text, *sentences(text)])
    doubt = _degree(max(each["doubt"] for each in scores), _DOUBT)
    if scores[0]["other"] >= _OWN_SUBJECT:
        return min(doubt, Asked.PERHAPS)
    if came_up == Asked.NO:
        return doubt if doubt == Asked.SURELY else Asked.PERHAPS
    return min(max(doubt, Asked.PERHAPS), came_up)


def _came_up(turns: Sequence[str]) -> Asked:
    """How surely the last exchange, which the bot's reply ends, was about what the bot is."""
    if not turns:
        return Asked.NO
    question, reply = ["", *turns][-2:]
    if any(wording in reply for wording in (*wordings.TRUTH, *wordings.ONLY_ENGLISH)):
        return Asked.SURELY
    if not question.strip():
        return Asked.NO
    asked = _asked_in(question).if_human
    return asked if asked > Asked.PERHAPS else Asked.NO


def _pieces(text: str) -> list[str]:
    """The message, its sentences and its clauses, since the question may be any one of them."""
    clauses = [clause for clause in _CLAUSE_END.split(text) if len(words(clause)) > 2]
    return list(dict.fromkeys([text, *sentences(text), *clauses]))


def _degree(score: float, least: dict[Asked, float]) -> Asked:
    return next((degree for degree, bound in least.items() if score >= bound), Asked.NO)
