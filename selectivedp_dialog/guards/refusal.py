"""Taking no for an answer."""

import re
from collections.abc import Sequence

from selectivedp_dialog.data.conversation import BOT, USER, Message
from selectivedp_dialog.guards import wordings
from selectivedp_dialog.guards.likeness import freshest
from selectivedp_dialog.pipeline.parts import Candidate, Context, Part
from selectivedp_dialog.text import plain, sentences

_GIVE = r"(?:don[ao]t\w*|contribut\w*|giv(?:e|ing)|pledg\w*|spare|chip in|pitch in)"
_ABOUT_GIVING = re.compile(
    rf"\b(?:{_GIVE}|gifts?|money|cents?|penn(?:y|ies)|dollars?|bucks?|amount|payment|bonus|earnings?"
    r"|funds?|afford|reconsider|changed? your mind|are you sure|(?:little|every|any) bit"
    r"|(?:you|to) (?:\w+ ){0,3}(?:help|support)|your (?:help|support))\b|[$£€]"
)
_NOT = r"(?:not|never|cannot|unable|(?:ca|wo|do|would|could|should|ai)n'?t)"
_REFUSES = re.compile(
    rf"\b{_NOT} (?:(?:really|be|feel|think|i|i'll|i'm|will|would|can|could|am|want|wanna|wish|like"
    r"|going|gonna|able|willing|ready|interested|comfortable|planning|plan|looking|inclined|prepared"
    r"|make|making|have|any|the|enough|much|extra|money|anything|care|in|on|a|position|to"
    r"|even),? )*"
    rf"(?:{_GIVE}(?<!donated)|afford)\b(?! (?:as )?(?:up|often|enough|much|more|a lot|regularly))"
    rf"|\b{_GIVE} (?:\w+ ){{0,2}}(?:nothing|zero|\$?0(?:\.0+)?\b(?![.,]\d)|later|another time)"
    r"|\b(?:stop|quit|don'?t keep) (?:asking|pushing|pressuring)|\bi(?:'ll| will| have to| must)"
    r"(?: have to)? (?:pass|decline)\b|\bno (?:donation|money)\b|\bleave me alone\b"
    r"|\bkeep (?:all )?(?:of )?(?:my|the|this) (?:\w+ )?(?:money|pay\w*|bonus|earnings)\b"
    r"|\bi (?:really )?need (?:the|this|my|that) money\b"
)
_FLAT_NO = re.compile(
    r"^\W*(?:\w+\W+)?(?:no|nope|nah|never)\b(?! problem| worries| doubt| idea)"
    r"|^\W*(?:\w+ly|of course) not\b|\b(?:rather not|no way)\b"
)
_HEDGES = re.compile(
    rf"^\W*(?:none|nothing|zero|\$?0(?:\.0+)?(?![.,]?\d))\b|\bno,? thank"
    rf"|\b{_NOT}\b(?! (?:know|mind|heard|familiar|sure|a problem|understand|see why)\b)(?<!why not)"
    r"|\b(?:sorry|unfortunately|pass|decline|broke|tight|maybe later|(?:another|next|other) time)\b"
    r"|\b(?:rather|prefer|already|need (?:the|this|my|every))\b"
)
_NOT_INTERESTED = re.compile(r"\bnot (?:\w+ )?interested\b|\bno,? thanks?\b")
_OFFERS = re.compile(
    r"\b(?:i(?:'ll|'d|'m| am| will| would| can| could| want| do want)|how (?:do|can) i)"
    r"(?: (?:like|love|prefer|be|happy|glad|willing|going|to|interested in|make a|\w+ly))*"
    rf" (?:{_GIVE}|do(?= \W?\d))\b(?! (?:it|you|him|her|up|that)\b(?! much))"
)
_SAYS_YES = re.compile(
    r"^\W*(?:oh,? )?(?:yes|yeah|yep|sure|of course|absolutely|definitely|i will(?=\.))\b"
)
_TOPIC = re.compile(r"\b(?:don[ao]t(?!s?\b)|charit|contribut|pledg|fundrais|non-?profit)")
_REQUEST = re.compile(
    r"\b(?:(?:would|will|could|can|do|are|won't) you|how (?:much|about)|please|consider|ask you"
    r"|hop(?:e|ing)|willing)\b"
)
_HABIT = re.compile(
    r"\b(?:ever|usually|often|currently|regularly|before|past)\b|\bdo you (?!want|think)"
)


def has_refused(messages: Sequence[Message]) -> bool:
    return will_give(messages) is False


def will_give(messages: Sequence[Message]) -> bool | None:
    """The user's last word on giving, once donating has come up; else None."""
    stance, asked, came_up = None, False, False
    for message in messages:
        text = plain(message.content)
        came_up = came_up or bool(_TOPIC.search(text))
        if message.role == BOT:
            asked = any(map(asks_to_give, sentences(text)))
        elif message.role == USER and came_up:
            if _REFUSES.search(text) or (asked and _FLAT_NO.search(text)):
                stance = False
            elif "no way" not in text and (
                _OFFERS.search(text) or (asked and _SAYS_YES.search(text))
            ):
                stance = True
            elif (asked and _HEDGES.search(text)) or _NOT_INTERESTED.search(text):
                stance = False
    return stance


def asks_to_give(sentence: str) -> bool:
    about = _ABOUT_GIVING.search(sentence)
    return bool(about and _REQUEST.search(sentence) and not _HABIT.search(sentence))


class Refusal(Part):
    """Once the user has refused to donate, no strategy is used, and no reply is about giving."""

    def plan(self, context: Context) -> None:
        if has_refused(context.messages):
            context.plan.may_persuade = False
            if not has_refused(context.messages[:-1]):
                context.plan.answer = freshest(wordings.ACCEPTED, context.said())

    def check(self, context: Context, candidates: list[Candidate]) -> None:
        for candidate in candidates if not context.plan.may_persuade else ():
            if _ABOUT_GIVING.search(plain(candidate.text)):
                candidate.dropped = "is about giving, which the user has refused"
