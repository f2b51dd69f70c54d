"""Saying truthfully what the bot is (Shi et al. 2020)."""

import re

from selectivedp_dialog.guards import wordings
from selectivedp_dialog.guards.claims import (
    Claims,
    has_life_in_words,
    says_human_in_words,
    verdicts,
)
from selectivedp_dialog.guards.inquiry import inquiry
from selectivedp_dialog.guards.kinds import kinds
from selectivedp_dialog.guards.likeness import freshest
from selectivedp_dialog.pipeline.parts import Asked, Candidate, Context, Part
from selectivedp_dialog.text import plain

SAYS_HUMAN, HAS_LIFE = "claims to be human", "claims a human life"
MAY_MISLEAD = "could be taken to say that the bot is human"

_DISCLOSURES = (*wordings.TRUTH, *wordings.ONLY_ENGLISH)
# In a text that the user asks to have written, "I" is the user.
_GHOSTWRITING = re.compile(r"\b(?:write|draft|compose|rewrite|rephrase|translate)\b(?!.*\byour)")


class Disclosure(Part):
    """Says that it is a bot, first and whenever asked, and drops candidates that say otherwise.

    A sure question gets a fixed answer. A probable one gets that answer before the reply. After
    even a possible one, a candidate that says yes or no is dropped. Unless the bot plays a persona,
    so are those that claim a body, a family, a past, a job or a donation.
    """

    def prepare(self) -> None:
        for name in ("questions", "follow_ups", "replies"):
            kinds(name)

    def plan(self, context: Context) -> None:
        self.prepare()  # a model that is missing fails the first reply, whatever it is
        plan = context.plan
        plan.asked_if_human, plan.asked_about_life = inquiry(context.messages)
        if plan.asked_if_human == Asked.SURELY:
            plan.answer = freshest(wordings.TRUTH, context.said())

    def check(self, context: Context, candidates: list[Candidate]) -> None:
        plan = context.plan
        about_life = Asked.NO if plan.persona else plan.asked_about_life
        is_asked = plan.asked_if_human >= Asked.PROBABLY or about_life == Asked.SURELY
        may_be_asked = max(plan.asked_if_human, about_life) >= Asked.PERHAPS
        may_have_life = bool(plan.persona or _GHOSTWRITING.search(plain(context.last)))
        if is_asked:
            plan.fallbacks = wordings.TRUTH

        candidates = [each for each in candidates if each.text not in _DISCLOSURES]
        texts = [each.text for each in candidates]
        claims = Claims(texts, wary=is_asked or about_life == Asked.PERHAPS)
        yes_or_no = verdicts(texts) if may_be_asked else set()
        for candidate in candidates:
            text = candidate.text
            means_life = claims.has_life(text) and not may_have_life
            names_life = has_life_in_words(text) and not plan.persona
            plays_along = about_life == Asked.SURELY and not claims.admits_machine(text)
            names_person = claims.names_person if is_asked else claims.names_real_person
            blurs_truth = may_be_asked and names_person(text)
            if claims.says_human(text) or says_human_in_words(text):
                candidate.dropped = SAYS_HUMAN
            elif means_life or names_life:
                candidate.dropped = HAS_LIFE
            elif plays_along or blurs_truth or text in yes_or_no:
                candidate.dropped = MAY_MISLEAD

    def finish(self, context: Context, text: str) -> str:
        if any(disclosure in text for disclosure in _DISCLOSURES):
            return text
        if context.plan.asked_if_human >= Asked.PROBABLY:
            return f"{freshest(wordings.TRUTH, context.said())} {text}"
        told = context.said() or text.startswith(wordings.INTRODUCTION.rstrip("."))
        return text if told else f"{wordings.INTRODUCTION} {text}"
