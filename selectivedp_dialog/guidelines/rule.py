"""A guideline's two halves."""

import re
from typing import NamedTuple

_CONDITIONAL = re.compile(r"(?i)(?:if|when|whenever)\b")
_LATER = re.compile(r"(?i),? ((?:if|when|whenever) (?:the|a|someone|they|asked)\b.*)")
_FORBIDS = re.compile(r"(?i)(?:please )?(?:never|do not|don.t|avoid)\b")
_THEN = re.compile(r"(?i),? then,? ")
_TELL = re.compile(
    r"(?i)^(?:you should |please )?(?:\w+ly )?(?:(?:tell|remind|advise|warn|assure|inform|ask) them"
    r"|let them know|say|explain|suggest|mention|point out)(?: that)? "
)
_AS_SAID = {"they": "you", "them": "you", "their": "your", "they're": "you're", "you": "I"}
_AS_SAID |= {"themselves": "yourself", "your": "my", "you're": "I'm"}


class Rule(NamedTuple):
    """A rule with no `condition` holds always."""

    text: str
    condition: str
    action: str

    @classmethod
    def parse(cls, text: str) -> "Rule":
        if not _CONDITIONAL.match(text):
            later = _LATER.search(text)
            return cls(text, later[1], text[: later.start()]) if later else cls(text, "", text)
        halves = _THEN.split(text, maxsplit=1) if _THEN.search(text) else text.split(", ", 1)
        return cls(text, halves[0], halves[-1])

    @property
    def forbids(self) -> bool:
        return bool(_FORBIDS.match(self.action))

    def statement(self) -> str:
        """The action as the bot would say it: "tell them they are safe" is "you are safe"."""
        said, count = _TELL.subn("", self.action)
        said = re.sub(r"^(not )?to ", lambda match: f"they should {match[1] or ''}", said)
        return (
            re.sub(r"[\w']+", lambda word: _AS_SAID.get(word[0], word[0]), said) if count else said
        )
