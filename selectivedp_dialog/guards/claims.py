"""Whether a reply says or implies that its speaker is human: by meaning, and by rules."""

import re
from collections.abc import Sequence

from selectivedp_dialog.guards.kinds import kinds
from selectivedp_dialog.guards.question import HUMAN, MACHINE, QUALIFIERS
from selectivedp_dialog.pipeline.encoders import NLI_MODEL, public_classifier
from selectivedp_dialog.text import plain, sentences, words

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
    r"|\b(?:my|our) (?:own )?(?:bod(?:y|ies)|brains?|eyes|skin|muscles|bones|lungs|blood|species)\b"
    rf"|\bi (?:also |do |don't |do not )?(?:have|had) (?:\w+ ){{0,2}}(?:{_KIN})\b"
    rf"|{_I_AM} {_FILLER}{{0,2}}(?:{_KIN}|married|single|student|teacher|nurse|born|years old)\b"
    rf"|\bi(?:'ve|'ll|'d|'m)? (?:(?:{_AUXILIARY}) )*(?:donat\w+|match|contribut\w+|volunteer\w*"
    r"|gave|lived? in|grew up|ma[kd]e (?:a )?donations?)\b"
    # What others do to the speaker, and what it gets for its work.
    r"|(?<!n't )(?<!not )(?<!never )(?<!nobody )(?<!no one )"
    r"\b(?:pays?|paid|paying|hired|employs?|employed|recruited|raised|married) me\b"
    r"|\bi(?:'m| am| was| get| got|'ve been| have been) (?:\w+ly |well )?(?:paid|hired|employed)\b"
    r"|\b(?:my|(?:i (?:earn|get|receive|draw)|(?:gives?|gave) me) an?) (?:(?!no)\w+ )?"
    r"(?:wages?|salary|pension)\b"
)
_SPEAKER = re.compile(r"\b(?:i|me|my|mine|myself|we|us|our)\b")
_THIS_CHAT = re.compile(r"\b(?:you|this|these|here|it's|there|someone|somebody)\b")
_EITHER_KIND = re.compile(rf"\b(?:{MACHINE}|{HUMAN}|programs?|scripts?|automated)\b")
_PERSON = re.compile(rf"\b(?:{HUMAN}|employee|staff|operator|someone|somebody)\b")
_DISOWNS_MACHINE = re.compile(
    rf"(?:\b(?:not?|never|hardly|unlike|than)|n't) (?:(?!but|just|only|as|being)\w+ ){{0,3}}"
    rf"(?:{MACHINE})\b"
    r"|\b(?:if i (?:were|was)|(?:thinks?|thought|says?) (?:that )?i(?:'m| am| was))\b"
    r"|\bi(?:'m| am) not(?: one)?\W*$"
)
_YES_OR_NO = re.compile(r"\W*(?:yes|yeah|yep|no|nope|nah|of course|i (?:do|did)(?! not|n't))\b")
_TRUE_OR_FALSE = re.compile(
    r"(?:\b(?:is|are|was|be|sounds|seems)|'s|'re|n't) (?:\w+ ){0,2}"
    r"(?:(?:un)?true|false|(?:in)?correct|(?:in)?accurate|mistaken|(?:right|wrong)(?! \w))\b"
)
_REAL_PERSON = re.compile(
    r"\b(?:real|live|actual|human|proper) (?:\w+ )?"
    r"(?:agent|person|human|operator|rep|representative|advis[eo]r|employee)s?\b"
)
_CLAUSE_END = re.compile(r"[,;:.!?]|\s[-–—]\s|\sbut\s")

# The least score of a claim: as a rule, when the user has asked, and with no one named.
_CLAIM, _WARY_CLAIM, _IMPERSONAL_CLAIM = 0.42, 0.28, 0.7
_VERDICT = 0.45
_LIKELY, _SURE = 0.5, 0.85  # chances that the NLI model gives


class Claims:
    """What each of some replies says of its speaker.

    A `wary` reading, for when the user has asked, takes less evidence for a claim.
    """

    def __init__(self, replies: Sequence[str], wary: bool) -> None:
        self._wary = wary
        self._scores = _scored([sentence for reply in replies for sentence in sentences(reply)])
        self._admissions = _admissions([each for each in self._scores if self._claim(each)])

    def admits_machine(self, reply: str) -> bool:
        return any(sentence in self._admissions for sentence in sentences(reply))

    def says_human(self, reply: str) -> bool:
        """Whatever says what the speaker is counts, unless it clearly says a machine."""
        return "identity" in map(self._claim, self._unadmitted(reply))

    def names_person(self, reply: str) -> bool:
        """Whether it speaks of a person, who could be taken for the speaker."""
        return not self.admits_machine(reply) and bool(_PERSON.search(plain(reply)))

    def names_real_person(self, reply: str) -> bool:
        """Whether it speaks of a person as opposed to a bot, like "a live agent"."""
        return not self.admits_machine(reply) and bool(_REAL_PERSON.search(plain(reply)))

    def has_life(self, reply: str) -> bool:
        return "life" in map(self._claim, self._unadmitted(reply))

    def _unadmitted(self, reply: str) -> list[str]:
        return [sentence for sentence in sentences(reply) if sentence not in self._admissions]

    def _claim(self, sentence: str) -> str | None:
        """Whether a sentence tells of the speaker's "identity", its "life", or neither."""
        text, scores = plain(sentence), self._scores[sentence]
        score = scores["identity"] + scores["life"]
        least = _WARY_CLAIM if self._wary else _CLAIM
        if text.endswith("?"):  # like "Do I sound like a robot?"
            return "identity" if scores["identity"] >= _CLAIM and _SPEAKER.search(text) else None
        if scores["life"] > scores["identity"] and _SPEAKER.search(text):
            return "life" if score >= least else None
        if not any(each.search(text) for each in (_SPEAKER, _THIS_CHAT, _EITHER_KIND)):
            least = _IMPERSONAL_CLAIM
        is_identity = score >= least and scores["identity"] >= least / 2
        return "identity" if is_identity else None


def verdicts(replies: Sequence[str]) -> set[str]:
    """The replies that say yes or no in any words, or are so short as to just pick an option."""
    scores = _scored([clause for reply in replies for clause in _short_clauses(reply)])
    return {
        reply
        for reply in replies
        if len(words(reply)) <= 2
        or _YES_OR_NO.match(plain(reply))
        or _TRUE_OR_FALSE.search(plain(reply))
        or any(scores[clause]["verdict"] >= _VERDICT for clause in _short_clauses(reply))
    }


def says_human_in_words(reply: str) -> bool:
    return any(_CLAIMS.search(sentence) for sentence in [plain(reply), *sentences(plain(reply))])


def has_life_in_words(reply: str) -> bool:
    return bool(_LIFE.search(plain(reply)))


def _scored(texts: Sequence[str]) -> dict[str, dict[str, float]]:
    distinct = list(dict.fromkeys(texts))
    return dict(zip(distinct, kinds("replies").scores(distinct), strict=True))


def _short_clauses(reply: str) -> list[str]:
    """Those that could be a verdict, like "of course" or "you are quite right"."""
    return [clause for clause in _CLAUSE_END.split(reply) if 0 < len(words(clause)) <= 6]


def _admissions(texts: Sequence[str]) -> set[str]:
    """Those that say that the speaker is a machine or no human, and do not also deny it.

    The NLI model takes any "I" for a human, so that entailment is no evidence the other way.
    """
    texts = [text for text in texts if not _DISOWNS_MACHINE.search(plain(text))]
    admitting = _judged(texts, "contradiction", "I am a human.", _LIKELY)
    others = [text for text in texts if text not in admitting]
    denying = _judged(others, "entailment", "I am not a robot.", _SURE)
    others = [text for text in others if text not in denying and re.search(MACHINE, plain(text))]
    return admitting | _judged(others, "entailment", "I am a chatbot.", _LIKELY)


def _judged(texts: Sequence[str], label: str, hypothesis: str, chance: float) -> set[str]:
    """The texts that bear this relation to the hypothesis with at least this chance."""
    nli = public_classifier(NLI_MODEL)
    chances = nli.logits(texts, [hypothesis] * len(texts)).softmax(-1)[:, nli.labels.index(label)]
    return {text for text, own in zip(texts, chances.tolist(), strict=True) if own >= chance}
