"""The part that finds a guideline for each turn, and holds the reply to it."""

import logging
from pathlib import Path

from torch.nn.functional import logsigmoid

from selectivedp import InputError
from selectivedp.files import StrPath
from selectivedp_dialog.data.lines import read_sentences
from selectivedp_dialog.guidelines.retrieval import Retriever
from selectivedp_dialog.guidelines.rule import Rule
from selectivedp_dialog.guidelines.verifier import follows
from selectivedp_dialog.pipeline.parts import Candidate, Context, Part

logger = logging.getLogger(__name__)

THRESHOLD = 0.2


class Guidelines(Part):
    """Rules in a file, a sentence a line, which is read again whenever it has changed.

    Args:
        path: The file of rules, which counts as public.
        threshold: The score, from 0 to 1, at which the best rule is used. Otherwise those that have
            no "if" or "when" are.
    """

    def __init__(self, path: StrPath, threshold: float = THRESHOLD) -> None:
        self.path, self.threshold = Path(path), threshold
        self._retriever, self._stamp = Retriever(), self._changed()
        self._read()

    def find(self, messages: list[str]) -> str | None:
        """The guideline for the last of these messages."""
        if (stamp := self._changed()) != self._stamp:
            self._stamp = stamp
            try:
                self._read()
            except InputError as error:  # a slip in an edit must not end everyone's chats
                logger.warning(f"{error}; the guidelines stay as they were")
        rule, chance = next(iter(self._retriever.ranked(messages) if messages else []), (None, 0))
        return rule.text if rule and chance >= self.threshold else self._always

    def plan(self, context: Context) -> None:
        context.plan.guideline = self.find([each.content for each in context.messages])
        context.plan.public += filter(None, [context.plan.guideline])

    def check(self, context: Context, candidates: list[Candidate]) -> None:
        """Those that stray are dropped if another follows the rule; else the nearest wins."""
        rule = Rule.parse(context.plan.guideline or "")
        if rule.action:
            odds = follows(rule, [each.text for each in candidates])
            for candidate, own in zip(candidates, odds, strict=True):
                candidate.score += 2 * float(logsigmoid(own))
                if own <= 0 < odds.max():
                    candidate.dropped = "does not follow the guideline"

    def _read(self) -> None:
        rules = list(map(Rule.parse, read_sentences(self.path)))
        self._retriever.index([rule for rule in rules if rule.condition])
        self._always = " ".join(rule.text for rule in rules if not rule.condition) or None

    def _changed(self) -> tuple[int, int] | None:
        status = self.path.stat() if self.path.is_file() else None
        return status and (status.st_mtime_ns, status.st_size)
