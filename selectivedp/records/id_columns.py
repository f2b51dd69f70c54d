"""Recognising a column that holds a person's or a conversation's id."""

import functools
import re
from typing import Any

from selectivedp.records.names import word_set, words_of
from selectivedp.records.rows import plain, scalar_text

PEOPLE = word_set("""
    applicant author borrower buyer caller candidate client cliente contact cust customer donor
    employee guest kunde member owner participant patient person player policyholder reporter
    requester respondent reviewer sender student subscriber tenant user usr usuario visitor writer
""")
_CONTACTS = word_set("""
    email iban ip login mail mobile mrn msisdn phone screenname ssn telephone username
    kundennummer
""")
_CONVERSATIONS = word_set("""
    chat conv conversation convo dialog dialogue encounter interview session thread ticket
""")
# These name a unit only as in "order no": an "order" alone may be a position.
_NUMBERED = word_set("account acct booking call case claim incident order policy visit")
# What many people share, so that its id names no unit.
THINGS = word_set("""
    act action agent answer app article assistant batch book bot branch brand business campaign
    category channel city class cluster company config country currency dataset department domain
    emotion error event experiment file flow fold function game genre guideline hotel intent issue
    item job label lang language line locale location macro message model movie msg op operator org
    organisation organization paragraph part plan priority product project prompt question queue
    reason region rep restaurant role rule run scenario schema segment sentence sentiment seq
    sequence service shard shop site sku skill source split state status step store strategy
    subflow tag task team template token tool topic turn type utt utterance variant version
""")
_ID = word_set("id ids uuid guid uid identifier")
_ID_LIKE = _ID | word_set("""
    addr address alias code handle hash hashed idx index key name no nr num number ref reference
""")
_ABBREVIATIONS = word_set("cid pid sid tid")
_COUNTS = word_set("count has in is n new of per returning total")
ROLES = word_set("""
    agent ai assistant bot caller client customer doctor gpt human model operator patient support
    system tool user
""")
_NO_VALUE = word_set("- ? anonymous false n/a na nan no none null true unknown yes")
_MASK = re.compile(r"<[^\d<>]+>")  # `redact` numbers the masks of a unit column
_COLLECTIONS = (dict, list, tuple)
_MOST_WORDS = 5
_MOST_CHARACTERS = 200


def nouns_of(name: str) -> list[str]:
    """The words of a column's name, where "userid" is two."""
    nouns = []
    for word in words_of(name):
        stem = word.removesuffix("id")
        is_joined = stem != word and stem in PEOPLE | _CONVERSATIONS | _NUMBERED | THINGS
        nouns += [stem, "id"] if is_joined else [word]
    return nouns


@functools.lru_cache(maxsize=1024)
def is_id_column(name: str) -> bool:
    """Whether the name is like "conversation_id", "Customer ID", "ticket no", "user" or "email".

    The id of something unknown counts too: asking costs one option, and a wrong unit the guarantee.
    """
    words = nouns_of(name)
    nouns = [word for word in words if word not in _ID_LIKE]
    says_id = bool(_ID.intersection(words))
    if not nouns:
        return says_id
    if _COUNTS.intersection(words) and not says_id:
        return False
    noun = nouns[-1]
    if noun in PEOPLE | _CONTACTS | _CONVERSATIONS | _ABBREVIATIONS:
        return True
    if noun in _NUMBERED:
        return len(nouns) < len(words)
    return says_id and noun not in THINGS


def is_conversation_column(name: str) -> bool:
    """Whether the name is like "conversation_id", "chatId", "ticket no" or "thread"."""
    nouns = [word for word in nouns_of(name) if word not in _ID_LIKE]
    return is_id_column(name) and bool(nouns) and nouns[-1] in _CONVERSATIONS | {"call", "case"}


def id_in(cell: Any) -> str | None:
    """The id in a cell; None if it holds a role, a flag, a sentence or nothing."""
    cell = plain(cell)
    if cell is None or isinstance(cell, _COLLECTIONS):
        return None
    text = scalar_text(cell)
    if not text or len(text) > _MOST_CHARACTERS or len(text.split()) > _MOST_WORDS:
        return None
    folded = text.casefold()
    return None if folded in ROLES or folded in _NO_VALUE or _MASK.fullmatch(text) else text
