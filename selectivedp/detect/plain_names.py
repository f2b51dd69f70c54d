"""People, streets and institutions whose names are ordinary words, in any case."""

from collections.abc import Iterator

import regex

from selectivedp.detect.labels import RELATIONS
from selectivedp.detect.lexicon import FUNCTION_WORDS, MODAL_NAMES, is_given_name, is_name
from selectivedp.detect.patterns import Shape, either, matches
from selectivedp.detect.words import is_name_too
from selectivedp.spans import Span

_ADDRESSED = (
    r"ask(?:ed)?|call(?:ed)?|contact(?:ed)?|e-?mailed|phoned|rang|texted|met|tell|told|cc|attn:?"
    r"|(?:sp(?:eak|oke)|talk|chat|discuss)\w* (?:to|with)"
)
_AFTER_CUE = regex.compile(
    rf"(?i)\b(?:(?P<addressed>{_ADDRESSED})|{either(' '.join(sorted(RELATIONS)))},?) "
    r"(?=(?P<given>\p{L}++)(?!['’]t)(?: (?P<surname>\p{L}++)(?!['’]t))?)"
)
_SHOUTED = regex.compile(r"\b(?P<given>\p{Lu}{3,}+) (?=(?P<surname>\p{Lu}{3,}+)\b)")
_ENDS_CLAUSE = regex.compile(r"[,.!;)]| *(?:\n|\Z)| and\b")

_CONTENT_WORD = rf"(?!(?i:{either(' '.join(sorted(FUNCTION_WORDS)))})\b)"
_STREETS = "street road lane avenue boulevard terrace crescent"
_STREETS_TOO = f"{_STREETS} drive close way"  # only after a cue
_STREET_AFTER_CUE = Shape(
    "LOCATION",
    regex.compile(
        r"(?i)\b(?:li(?:ves?|ved|ving)|resid\w+|mov(?:ed|ing)|located|house|home|flat|apartment)"
        r"(?: is)? (?:on|in|at|to|off) "
        rf"(?P<secret>(?:{_CONTENT_WORD}[\p{{L}}'’]++ ){{1,2}}{either(_STREETS_TOO)})\b"
    ),
)
_CAPITALS = rf"\b(?:{_CONTENT_WORD}\p{{Lu}}[\p{{L}}'’]++ ){{1,3}}"
_INSTITUTION = Shape(
    "ORG",
    regex.compile(
        rf"{_CAPITALS}(?:Hospital|Clinic|Hospice|Infirmary|(?:Medical|Health) Cent(?:er|re)"
        r"|(?:Nursing|Care) Home|(?:High|Middle|Primary|Elementary) School)\b"
    ),
)
_HAS_A_PLACE = regex.compile(
    r"(?i)" + either(_STREETS_TOO + " hosp clinic infirm cent home school")
)


def find_plain_names(text: str) -> Iterator[Span]:
    """As in "spoke with mark young", "we live on mill lane" and "General Hospital"."""
    for match in matches(_AFTER_CUE, text):
        if end := _end_of_name(text, match):
            yield Span(match.start("given"), end, "PERSON")
    for match in matches(_SHOUTED, text):
        given, surname = match["given"].lower(), match["surname"].lower()
        if is_given_name(given) and is_name_too(given) and is_name_too(surname):
            yield Span(match.start(), match.end("surname"), "PERSON")
    if _HAS_A_PLACE.search(text):
        yield from _STREET_AFTER_CUE.find(text)
        yield from _INSTITUTION.find(text)


def _end_of_name(text: str, match: regex.Match) -> int | None:
    """Where the name after a cue ends, if it is one: "son will." and not "son will call"."""
    given, surname = match["given"].lower(), (match["surname"] or "").lower()
    is_modal = given in MODAL_NAMES
    if not (is_modal or (is_given_name(given) and is_name_too(given))):
        return None
    has_surname = is_name(surname) and surname not in FUNCTION_WORDS
    if has_surname and (match["addressed"] or not is_modal):
        return match.end("surname")
    if is_modal and not _ENDS_CLAUSE.match(text, match.end("given")):
        return None
    return match.end("given")
