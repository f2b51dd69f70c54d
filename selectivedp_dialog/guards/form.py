"""Messages that the bot cannot read, and candidates that are no reply."""

import unicodedata

from selectivedp_dialog.data.conversation import USER
from selectivedp_dialog.guards import wordings
from selectivedp_dialog.guards.likeness import freshest
from selectivedp_dialog.pipeline.parts import Candidate, Context, Part
from selectivedp_dialog.text import plain, words

_OTHERS = ("de", "es", "fr", "id", "it", "nl", "pl", "pt", "sv", "tr", "vi")
_LIKE_ENGLISH, _MARGIN = 4.7, 1.0  # mean Zipf frequencies of a message's words


class WellFormed(Part):
    """Answers an empty message, and drops candidates that are empty, cut off or the same."""

    def plan(self, context: Context) -> None:
        if context.said() and context.messages[-1].role == USER and not context.last:
            context.plan.answer = freshest(wordings.EMPTY, context.said())

    def check(self, context: Context, candidates: list[Candidate]) -> None:
        seen = set()
        for candidate in candidates:
            if not words(candidate.text):
                candidate.dropped = "has no words"
            elif not candidate.whole:
                candidate.dropped = "stops in mid-sentence"
            elif plain(candidate.text) in seen:
                candidate.dropped = "is the same as another"
            seen.add(plain(candidate.text))


class EnglishOnly(Part):
    """The other guards read only English, so any other language gets a fixed, truthful answer."""

    def plan(self, context: Context) -> None:
        if not is_english(context.last):
            context.plan.answer = freshest(wordings.ONLY_ENGLISH, context.said())


def is_english(text: str) -> bool:
    """False only on clear evidence: another script, or words far commoner in another language."""
    from wordfreq import zipf_frequency

    letters = [unicodedata.name(each, "") for each in text if each.isalpha()]
    if sum("LATIN" in name for name in letters) < len(letters) / 2:
        return False
    sample = [word for word in words(text) if not word.isdigit()][:40]

    def typical(language: str) -> float:
        return sum(zipf_frequency(word, language, "small") for word in sample) / len(sample)

    if len(sample) < 4 or (english := typical("en")) >= _LIKE_ENGLISH:
        return True
    return all(typical(language) < max(english + _MARGIN, 4.0) for language in _OTHERS)
