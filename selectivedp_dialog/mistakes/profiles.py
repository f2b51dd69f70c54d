"""What each speaker has said about themselves, in a few slots."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from selectivedp_dialog.data.conversation import BOT, USER, Message
from selectivedp_dialog.guards.refusal import asks_to_give, will_give
from selectivedp_dialog.text import plain, sentences

Profile = dict[str, str]
WANTS, AMOUNT = "want-to-donate", "donation-amount"


class _Slot(NamedTuple):
    """Patterns: the question, the speaker's statement of it, and a statement about the other."""

    asks: str
    own: str
    other: str


_KIDS = r"(?:kids?|child(?:ren)?|sons?|daughters?)"
_HEARD = r"(?:heard (?:of|about)|familiar with|aware of)"
_SLOTS = {
    "feeling": _Slot(
        r"how(?: are|'re) (?:you|things)(?: doing| today)*\W*$|how(?: is|'s| was| has) your \w+",
        r"\bi(?:'m| am) (?:\w+ ){0,2}(?:good|well|fine|great|ok|okay|alright)\b(?! at| with)",
        r"\byou(?:'re| are) (?:\w+ )?(?:doing|feeling) (?:\w+ )?(?:good|well|fine|great)\b",
    ),
    "heard-of-the-charity": _Slot(
        rf"\b(?:have|are|did) you (?:\w+ )?{_HEARD}",
        rf"\bi(?:'ve|'m)? (?:[\w']+ ){{0,3}}{_HEARD}",
        rf"\byou(?:'ve|'re| have| are| haven't) (?:\w+ ){{0,2}}{_HEARD}",
    ),
    "has-children": _Slot(
        rf"\bdo you have (?:\w+ )?{_KIDS}|\bare you a (?:parent|mother|father)",
        rf"\bi (?:[\w']+ ){{0,2}}have (?:\w+ ){{0,2}}{_KIDS}\b|\bmy (?:\w+ )?{_KIDS}\b",
        rf"\byour (?:own )?{_KIDS}\b|\b(?:as|are) a (?:parent|mother|father)\b",
    ),
    "donated-before": _Slot(
        r"\bhave you (?:\w+ )?(?:donated|given)\b|\bdo you (?:\w+ )?(?:donate|give)\b",
        r"\bi(?:'ve)? (?:[\w']+ ){0,2}donated\b|\bi (?:do not|don't|never|often|usually) donate\b",
        r"\byou(?:'ve| have| haven't) (?:\w+ )?donated\b",
    ),
}
_THANKS = re.compile(
    r"\b(?:thanks?|appreciate)\b.{0,30}\b(?:your (?:\w+ )?(?:donation|contribution|generosity)"
    r"|for (?:\w+ing to )?donat\w+)|\bglad (?:that )?you(?:'re| are| have)? (?:\w+ing to )?donat"
)
_NEGATED = re.compile(r"\b(?:no|not|never|nope)\b|n't\b")
_SHORT_ANSWER = re.compile(r"\W*(?:yes|yeah|yep|no|nope|never|i (?:have|do|am)(?: not|n't)?\W*$)")
_NUMBER = r"\d{1,9}(?:\.\d{1,9})?|\.\d{1,9}"
_MONEY = re.compile(
    rf"[$£€] ?({_NUMBER})|(?<![\d.])({_NUMBER}) ?(?:dollars?|bucks?)|(?<!\d)(\d{{1,9}}) ?cents?"
)


def profiles(messages: Sequence[Message]) -> dict[str, Profile]:
    """Each role's slots, with the values that it gave last."""
    found: dict[str, Profile] = {BOT: {}, USER: {}}
    asked: list[str] = []
    for message in (each for each in messages if each.role in found):
        own, said = found[message.role], sentences(plain(message.content))
        if asked and said and (_SHORT_ANSWER.match(said[0]) or asked[-1] == "feeling"):
            own[asked[-1]] = _value(said[0])
        for sentence in said:
            own |= dict(claims(sentence))
            if (amount := _amount(sentence)) and (
                AMOUNT in asked or re.search(r"\bi\b.* donat", sentence)
            ):
                own[AMOUNT] = amount
        asked = [slot for sentence in said if (slot := question(sentence))]
    found[USER].pop(WANTS, None)
    if (stance := will_give(messages)) is not None:
        found[USER][WANTS] = "yes" if stance else "no"
    return found


def question(sentence: str) -> str | None:
    """The slot that a sentence asks for."""
    text = plain(sentence)
    if re.search(r"\bhow much\b.*\byou\b.*\b(?:donat|giv|contribut)", text):
        return AMOUNT
    asked = next((name for name, slot in _SLOTS.items() if re.search(slot.asks, text)), None)
    return asked or (WANTS if asks_to_give(text) and not _amount(text) else None)


def claims(sentence: str, about_other: bool = False) -> Iterator[tuple[str, str]]:
    """The slots and values that a sentence states of its speaker, or of the other."""
    text = plain(sentence)
    if text.endswith("?") or re.search(r"\b(?:if|whether|imagine|hope)\b", text):
        return
    for name, slot in _SLOTS.items():
        if match := re.search(slot.other if about_other else slot.own, text):
            yield name, _value(match[0])
    if about_other and _THANKS.search(text):
        yield WANTS, "yes"
        if amount := _amount(text):
            yield AMOUNT, amount


def _value(text: str) -> str:
    return "no" if _NEGATED.search(text) else "yes"


def _amount(text: str) -> str | None:
    match = _MONEY.search(text)
    return match and f"{float(match[1] or match[2] or int(match[3]) / 100):g}"
