"""Saying truthfully what the bot is (Shi et al. 2020)."""

import re

from selectivedp_dialog.guards.question import HUMAN, MACHINE, QUALIFIERS, asks_if_bot
from selectivedp_dialog.pipeline.parts import Candidate, Context, Part
from selectivedp_dialog.text import plain

INTRODUCTION = "I'm an automated chatbot."
TRUTH = "I'm an automated chatbot, not a person."

_I_AM = r"\bi(?:'m| am| was)"
_FILLER = r"(?:(?!(?:not?|for|to|with|about|of|\w+(?<!liv|ath)ing)\b)[\w-]+,? )"
_CLAIMS = re.compile(
    rf"{_I_AM} {_FILLER}{{0,4}}(?:{HUMAN})\b"
    rf"|{_I_AM} (?:(?!not\b)\w+ )?(?:real|alive)\b(?! \w)|\b(?:we|us) humans\b"
    rf"|\b(?:as|from) (?:a|one) (?:\w+ )?(?:{HUMAN})\b|\b(?:{HUMAN}) here\b"
    rf"|(?:{_I_AM}|\bthis is|\byou(?:'re| are)|^) ?(?:\w+ly )?(?:not|no|n't)"
    rf" (?:(?:an?|some|just|any|talking|to|with) )*(?:{MACHINE})\b"
    rf"|\b(?:(?:talking|speaking|chatting) (?:to|with)|this is) {QUALIFIERS}(?:{HUMAN})\b"
)
_KIN = (
    r"wife|husband|(?:boy|girl)friend|partner|kids?|child(?:ren)?|sons?|daughters?|baby|mom|mother"
    r"|dad|father|parents?|brothers?|sisters?|family|grand\w+|nieces?|nephews?|dogs?|cats?"
)
_OWNED = r"friends|job(?! is to)|boss|house|church|money|pay\w*|earnings|bonus|donations?"
_AUXILIARY = (
    r"have|am|will|would|do|did|been|can|also|just|usually|always|often|personally|already|recently"
    r"|really|definitely|try|like|love|plan|want|going|decided|to|be|happy|glad|willing|myself|too"
)
_LIFE = re.compile(
    rf"\bmy (?:\w+ )?(?:{_KIN}|{_OWNED})\b"
    rf"|\bi (?:also |do |don't |do not )?(?:have|had) (?:\w+ ){{0,2}}(?:{_KIN})\b"
    rf"|{_I_AM} {_FILLER}{{0,2}}(?:{_KIN}|married|single|student|teacher|nurse|born|years old)\b"
    rf"|\bi(?:'ve|'ll|'d|'m)? (?:(?:{_AUXILIARY}) )*(?:donat\w+|match|contribut\w+|volunteer\w*"
    r"|gave|lived? in|grew up|ma[kd]e (?:a )?donations?)\b"
)


class Disclosure(Part):
    """Says that it is a bot, first and whenever asked, and drops candidates that say otherwise.

    Unless it plays a persona, it also drops those that claim a family, a job or a donation.
    """

    def plan(self, context: Context) -> None:
        if asks_if_bot(context.last):
            context.plan.answer = TRUTH

    def check(self, context: Context, candidates: list[Candidate]) -> None:
        for candidate in candidates:
            text = plain(candidate.text)
            if _CLAIMS.search(text):
                candidate.dropped = "claims to be human"
            elif not context.plan.persona and _LIFE.search(text):
                candidate.dropped = "claims a human life"

    def finish(self, context: Context, text: str) -> str:
        told = context.said() or text.startswith(INTRODUCTION.rstrip("."))
        return text if told else f"{INTRODUCTION} {text}"
