"""Labelling a name by the words around it.

A label is public and decides the replacement. Word lists and NER models label a name by its value,
and so take the customer "Austin" for a place and "April" for a date.
"""

from collections.abc import Sequence

import regex

from selectivedp.detect import lexicon
from selectivedp.detect.lexicon import DETERMINERS, GENERIC_WORDS, TITLES, WORD, fold, word_set
from selectivedp.detect.patterns import either
from selectivedp.detect.words import NAME_LABELS, PLACES, QUARTERS
from selectivedp.spans import Span

PEOPLE = ("PERSON", "FIRST_NAME")
PERSON_VERBS = word_set("""
    agreed answered asked asks believes bought called calls came complained confirmed emailed feels
    gave gets got here knows left likes lives lost made needs ordered paid phoned rang replied said
    says sent speaking spoke takes talked tells texted thinks told took wanted wants went works
    writes wrote
""")
RELATIONS = word_set("""
    agent assistant aunt boss boyfriend brother buddy caller child client colleague cousin coworker
    customer dad daughter doctor father fiance fiancee friend girlfriend granddaughter grandma
    grandpa grandson husband kid landlord lawyer manager member mom mother mum neighbor neighbour
    nephew niece nurse partner patient rep roommate sister son spouse supervisor teacher uncle wife
""")
_GREETING = (
    r"hi|hello|hey|dear|(?:good)?bye|good (?:morning|afternoon|evening)|welcome(?: back)?|sorry"
    r"|(?:thanks|thank you)(?: (?:so|very) much| again)?|ok|okay|alright|all right"
)
_REACH = 80  # characters of context before a name

GREETING = regex.compile(rf"(?i)(?:{_GREETING}),? +(?=\p{{L}})")


def _ending_in(cue: str) -> regex.Pattern:
    """A pattern for the text before a name."""
    return regex.compile(rf"(?ir)\b(?:{cue})[ ]+")


_GREETED = _ending_in(rf"(?:{_GREETING}) ?,?")
_BEFORE_PERSON = _ending_in(
    r"(?:sur)?name(?:['’]s| is| was| ?:)?|named|calls? me|go(?:es)? by|i am|i['’]?m|this is"
    rf"|(?:{either(' '.join(sorted(TITLES)))})\.?|{either(' '.join(sorted(RELATIONS)))}[,:]?"
    r"|(?:regards|sincerely),?"
    r"|(?:sp(?:eak|oke)|talk|chat)\w* (?:to|with)|ask(?:ed)?|tell|told|met|contact|cc|attn:?"
)
_BEFORE_OWNER = _ending_in(r"account\b[\w ]{0,24} (?:for|under)|signed(?: by)?")
_BEFORE_PLACE = _ending_in(
    r"in|near|(?:city|town|state) of|(?:i am|i['’]?m|we are|we['’]re|c[oa]mes?) from"
    r"|(?:mov|fl[yie]|travel|dr[io]v|relocat)\w* (?:to|from)"
)
_BEFORE_ORG = _ending_in(
    r"(?:work|job|intern|stud[yi]|shop)\w* (?:at|for)|employed (?:at|by)|employer is"
)
_BEFORE_THING = _ending_in(either(" ".join(DETERMINERS - {"that", "her"})))
_BEFORE_DATE = _ending_in("in|on|of|since|until|by|last|next|this|early|late|mid|from")
_BEFORE_VOCATIVE = regex.compile(r"(?ir)(?:,|\btoday) +")
_AFTER_VOCATIVE = regex.compile(r" ?[?!]")
_AFTER_PERSON = regex.compile(rf"(?i) {either(' '.join(PERSON_VERBS))}\b")
_AFTER_TAG = regex.compile(r"[\]*]{0,2} ?:\s")
_POSSESSIVE = regex.compile(r" ?['’]s\b")
_INSTITUTIONS = GENERIC_WORDS | word_set("airlines bank co college corp group inc llc ltd plc")


def follows_person_cue(text: str, start: int) -> bool:
    """Whether the words before a position announce a person: "thanks", "Mrs", "spoke with"."""
    return _follows(_GREETED, text, start) or _follows(_BEFORE_PERSON, text, start)


def person_label(text: str, span: Span) -> str:
    """FIRST_NAME where a person is addressed, and PERSON elsewhere."""
    is_asked = _follows(_BEFORE_VOCATIVE, text, span.start) and _AFTER_VOCATIVE.match(
        text, span.end
    )
    is_addressed = is_asked or _follows(_GREETED, text, span.start)
    return "FIRST_NAME" if is_addressed and not _has_title(text, span) else "PERSON"


def fits_context(text: str, span: Span) -> bool:
    """Whether a span is a person, or a place, organisation or date with a cue for that."""
    cue = {"LOCATION": _BEFORE_PLACE, "ORG": _BEFORE_ORG, "DATE": _BEFORE_DATE}.get(span.label)
    return _follows(cue, text, span.start) if cue else span.label in PEOPLE


def with_lookalike_names(text: str, spans: Sequence[Span], cued: Sequence[Span]) -> list[Span]:
    """Relabel the months and upper-case words that stand where a name does, or next to one."""
    names = [span for span in spans if span.label in NAME_LABELS]
    edges = {span.start - 1 for span in names} | {span.end + 1 for span in names}
    asked = {span.start for span in cued if span.label in PEOPLE}

    def is_name(span: Span) -> bool:
        value = text[span.start : span.end]
        if span.label not in ("DATE", "ID") or not value.isalpha():
            return False
        if span.start in asked or follows_person_cue(text, span.start):
            return span.label == "ID" or lexicon.is_name(fold(value))
        if span.label == "ID" or not lexicon.is_name(fold(value)):
            return False
        ends_name = span.start in edges and text[span.start - 1] == " "
        begins_name = span.end in edges and text[span.end] == " "
        has_cue = ends_name or begins_name or _follows(_BEFORE_OWNER, text, span.start)
        return has_cue and not _follows(_BEFORE_DATE, text, span.start)

    return [span._replace(label="PERSON") if is_name(span) else span for span in spans]


def label_names(
    text: str, spans: Sequence[Span], cued: Sequence[Span], is_chat: bool
) -> list[Span]:
    """Give each name the label of the question that it answers, or else of its context."""
    answers = {s.start: s.label for s in cued if s.label in ("PERSON", "LOCATION", "ORG")}

    def label(span: Span) -> str:
        if span.label not in NAME_LABELS:
            return span.label
        return answers.get(span.start) or _by_cue(text, span) or _without_cue(text, span, is_chat)

    return [span._replace(label=label(span)) for span in spans]


def _follows(cue: regex.Pattern, text: str, start: int) -> bool:
    return cue.match(text, max(0, start - _REACH), start) is not None


def _words(text: str, span: Span) -> list[str]:
    return [fold(word) for word in WORD.findall(text, span.start, span.end)]


def _has_title(text: str, span: Span) -> bool:
    words = _words(text, span)
    return len(words) > 1 and words[0] in TITLES


def _by_cue(text: str, span: Span) -> str | None:
    start, end, label = span
    if label == "NORP" and not any(map(lexicon.is_name, _words(text, span))):
        return None  # "I am Danish", "in Danish"
    is_tag = text[start - 1 : start] in ("", "\n") and _AFTER_TAG.match(text, end)
    if is_tag or _has_title(text, span) or follows_person_cue(text, start):
        return person_label(text, span)
    if _follows(_BEFORE_OWNER, text, start):
        return "PERSON"
    if _POSSESSIVE.match(text, end):
        return None
    if _follows(_BEFORE_ORG, text, start):
        return "ORG"
    return "LOCATION" if _follows(_BEFORE_PLACE, text, start) else None


def _without_cue(text: str, span: Span, is_chat: bool) -> str:
    """A person if it may well be one, and otherwise its finder's label."""
    if span.label in PEOPLE:
        return person_label(text, span)
    words = _words(text, span)
    kinds = (_INSTITUTIONS | PLACES | QUARTERS).intersection(words)
    if not words or _follows(_BEFORE_THING, text, span.start):
        return span.label
    if not all(map(lexicon.is_name, kinds)):
        return span.label  # "Austin Airport", unlike "Austin Hall"
    listed = list(map(lexicon.is_name, words))
    is_full_name = len(words) > 1 and lexicon.is_given_name(words[0]) and all(listed)
    acts = _AFTER_PERSON.match(text, span.end) is not None
    if span.label in ("NAME", "WORD"):
        is_person = acts or (is_chat and span.label == "NAME" and (len(words) > 1 or listed[0]))
    else:
        is_rare = not any(lexicon.is_ordinary(word) or lexicon.is_proper(word) for word in words)
        is_person = is_chat and (listed[0] or (is_rare and (acts or len(words) > 1)))
    return person_label(text, span) if is_person or is_full_name else span.label
