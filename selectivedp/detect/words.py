"""Judging a text word by word, and joining the words of one name."""

import functools
import unicodedata
from collections.abc import Iterable, Iterator

import regex

from selectivedp.detect import lexicon
from selectivedp.detect.lexicon import FUNCTION_WORDS, GENERIC_WORDS, TITLES, WORD, fold, word_set
from selectivedp.detect.patterns import either, matches
from selectivedp.spans import Span

NAME_LABELS = ("PERSON", "FIRST_NAME", "LOCATION", "ORG", "NORP", "NAME", "WORD")  # by precedence
_TITLES = " ".join(sorted(TITLES)).title()
_PARTICLE = either("van von der den de del della di da dos das du la le el al bin ibn ben ter ten")
_CAPITAL = r"\p{Lu}[\p{L}\p{M}]*(?:[-'’](?!s\b)\p{L}[\p{L}\p{M}]*){0,4}"
_TITLED = regex.compile(
    rf"\b(?:(?:{either(_TITLES)}|MRS?|DR)(?:\.? | \. |\.))+(?:(?:{_PARTICLE} )*(?:\p{{Lu}}\.[ -]?)*"
    rf"{_CAPITAL} ?){{1,4}}(?<! )|\b(?:mrs?|ms|dr)\.? \p{{L}}+"
)
_INITIALS = regex.compile(
    r"(?<![\w.])(?!U\.[SK]\.|[AP]\.M\.|P\.[OS]\.|O\.K\.)(?:\p{Lu}\.-?){1,3}\p{Lu}\b"
    r"|(?<=\p{Ll},? )(?!I)\p{Lu}(?=\.[ ,’'])"
)
# A run of characters with no space, less the punctuation around it.
_CHUNK = regex.compile(r"[\p{L}\p{N}](?:[^\s,;()\[\]{}<>\"“”]*[\p{L}\p{N}\p{M}])?")
_CODE = regex.compile(r"\p{N}|[_$%^*#=+|~]|\p{L}[!?]\p{Ll}|(?:\p{Ll}\p{Lu}\p{L}{0,4}?){3}")
_MARKS = regex.compile(r"\p{M}")
_POSSESSIVE = regex.compile(r"(?i)['’]s$")
_MID_SENTENCE = regex.compile(r"(?<=[\p{L}\p{N},] {1,2})")
_OBJECT = regex.compile(
    r"(?i) (?:a|all|an|as|everything|i|it|me|my|our|so|that|the|they|this|to|us|we|you|your)\b"
)
_LINK = regex.compile(
    rf" ?-? ?|['’]|(?:(?<=\b\p{{Lu}})\.)? (?:{_PARTICLE}[ -])*| (?:\p{{Lu}}\.? ){{1,2}}"
)
_CAPITALS_BEFORE = regex.compile(rf"(?r)\b(?:(?:{_CAPITAL}|\p{{Lu}}\.|St\.)(?: of)?[ -]){{1,3}}")
_CAPITALS_AFTER = regex.compile(rf"(?:(?: of|['’]s)?[ -]{_CAPITAL}(?![\w:])){{1,3}}")
_NAMING_POSSESSIVE = regex.compile(r" ?['’] ?s\b(?! ?[\p{Ll}\d“\"])")  # as in "at Wendy's."
_NEXT_WORD = regex.compile(r" (\p{Ll}+)\b(?!['’])")
_REST_OF_NAME = regex.compile(r"(?: (?P<initial>\p{Ll})\.?)? (?P<surname>\p{Ll}{2,})\b(?!['’]t)")
_LAST_WORD = regex.compile(r"(?r)(?<![\w'’])(\p{L}+) ")
PLACES = word_set("""
    airport avenue bay beach canyon city county creek district falls hall harbor hills hospital
    hotel island islands lake memorial mountain mountains museum park prison province restaurant
    river road springs square station street strip valley village
""")
QUARTERS = word_set("central east new north south west")
_NATIONALITY = regex.compile(r"(?:ian|can|ean|ish|ese|ench|utch|reek|wiss|aqi|aeli|erman)s?$")


def find_words(text: str) -> Iterator[Span]:
    """Names with titles or initials, and each word that has a digit or is not an ordinary one."""
    for pattern in (_TITLED, _INITIALS):
        for match in matches(pattern, text):
            yield Span(match.start(), _without_function_words(match), "PERSON")
    for chunk in _CHUNK.finditer(text):
        for start, end, label, anywhere in _judge(chunk[0]):
            span = Span(chunk.start() + start, chunk.start() + end, label)
            if anywhere or _MID_SENTENCE.match(text, span.start):
                yield span
            elif label == "FIRST_NAME" and not _OBJECT.match(text, span.end):
                yield span  # "Bill is here", unlike "Bill me later"
        rest = lexicon.is_given_name(chunk[0]) and _REST_OF_NAME.match(text, chunk.end())
        if rest and _is_full_name(chunk[0], rest["initial"], rest["surname"]):
            yield Span(chunk.start(), rest.end(), "PERSON")


def _is_full_name(given: str, initial: str | None, surname: str) -> bool:
    """Whether lower-case words are a name, as "mark brown" is and "guy i love" is not."""
    if not lexicon.is_ordinary(given):
        return lexicon.is_name(surname) and (bool(initial) or lexicon.zipf(surname) < 5.6)
    if not lexicon.is_ordinary(surname):
        return lexicon.is_name(surname) and given not in FUNCTION_WORDS
    return is_name_too(given) and is_name_too(surname)


def _without_function_words(match: regex.Match) -> int:
    """The end of a match, less last words such as the "I" in "Mr Ng I think"."""
    words = match[0].split(" ")
    while len(words) > 2 and fold(words[-1]) in FUNCTION_WORDS:
        words.pop()
    return match.start() + len(" ".join(words))


def _judge(chunk: str) -> Iterable[tuple[int, int, str, bool]]:
    """A chunk's secrets, and whether each is one even where a sentence begins."""
    if chunk in _plain_words():
        return []
    if chunk in ("US", "U.S", "U.K", "U.S.A"):
        return [(0, len(chunk), "LOCATION", True)]
    if _CODE.search(chunk):
        return [(0, len(_POSSESSIVE.sub("", chunk)), "ID", True)]
    found = []
    for match in WORD.finditer(chunk):
        word = _POSSESSIVE.sub("", match[0])
        folded, end = fold(word), match.start() + len(word)
        if not lexicon.is_ordinary(fold(match[0])) and folded not in TITLES:
            found.append((match.start(), end, word_label(word), True))
        elif word.istitle() and is_name_too(folded):
            found.append((match.start(), end, word_label(word), False))
    return found


@functools.cache
def _plain_words() -> frozenset[str]:
    """The commonest words that are never secret alone, so that most words cost one look-up."""
    from wordfreq import top_n_list

    words = [word for word in top_n_list("en", 8000) if lexicon.is_ordinary(word)]
    return frozenset(words + [word.title() for word in words if not is_name_too(word)])


def is_name_too(word: str) -> bool:
    """Whether an ordinary word is a likely name as well, as "rose" is and "good" is not."""
    limit = 5.5 if lexicon.is_given_name(word) else 5.2
    return lexicon.is_name(word) and lexicon.zipf(word) < limit and word not in GENERIC_WORDS


def word_label(word: str) -> str:
    """The likeliest label of a word that is not an ordinary one."""
    folded = _MARKS.sub("", unicodedata.normalize("NFD", fold(word)))
    if lexicon.is_name(folded):
        return "FIRST_NAME" if lexicon.is_given_name(folded) else "PERSON"
    if lexicon.is_proper(folded):
        return "NORP" if _NATIONALITY.search(folded) else "NAME"
    if word.isupper() and len(word) > 5:
        return "ID"
    return "WORD" if word.islower() and word.isascii() else "NAME"


def join_names(text: str, spans: Iterable[Span]) -> list[Span]:
    """Grow each of some sorted, disjoint names over the words that belong to it, and join them."""
    joined: list[Span] = []
    for span in spans:
        if span.label in NAME_LABELS:
            span = _grow(text, span, joined[-1].end if joined else 0)
        if joined and _one_name(text, joined[-1], span):
            last = joined.pop()
            span = Span(last.start, max(last.end, span.end), _joint_label(last.label, span.label))
        joined.append(span)
    return joined


def _one_name(text: str, first: Span, second: Span) -> bool:
    if first.label not in NAME_LABELS or second.label not in NAME_LABELS:
        return False
    return second.start <= first.end or bool(_LINK.fullmatch(text, first.end, second.start))


def _joint_label(*labels: str) -> str:
    label = min(labels, key=NAME_LABELS.index)
    return "PERSON" if label == "FIRST_NAME" else label


def _grow(text: str, span: Span, floor: int) -> Span:
    """Take in capitalised neighbours, and lower-case ones that complete a name."""
    start, end, label = span
    personal = label in ("PERSON", "FIRST_NAME")
    if label == "NORP":
        return span
    if not text[start].islower():
        if before := _CAPITALS_BEFORE.match(text, floor, start):
            for word in reversed(list(WORD.finditer(text, *before.span()))):
                inside = _MID_SENTENCE.match(text, word.start())
                if word[0] != "of" and not _belongs(word[0], bool(inside), personal):
                    break
                start = start if word[0] == "of" else word.start()
        if after := _CAPITALS_AFTER.match(text, end):
            for word in WORD.finditer(text, *after.span()):
                if word[0] not in ("of", "s") and not _belongs(word[0], True, personal):
                    break
                end = end if word[0] in ("of", "s") else word.end()
    elif (last := _LAST_WORD.match(text, floor, start)) and (
        _is_given(fold(last[1])) or (label == "LOCATION" and fold(last[1]) in QUARTERS)
    ):
        start = last.start()
    following = _NEXT_WORD.match(text, end)
    if following and following[1] in PLACES and not personal:
        end = following.end()
    elif own := _NAMING_POSSESSIVE.match(text, end):
        end = own.end()
    grown = (start, end) != span[:2]
    return Span(start, end, "PERSON" if personal and grown else label)


def _is_given(word: str) -> bool:
    return lexicon.is_given_name(word) and is_name_too(word)


def _belongs(word: str, mid_sentence: bool, personal: bool) -> bool:
    folded = fold(word)
    if len(word) == 1:
        return word not in "IA" or (personal and mid_sentence and word == "A")
    if folded in FUNCTION_WORDS:
        is_name = folded in lexicon.MODAL_NAMES or lexicon.is_name(folded)
        return personal and is_name and word.istitle() and mid_sentence
    if is_name_too(folded) or folded in PLACES or folded in QUARTERS:
        return True
    return word.istitle() and (mid_sentence or lexicon.zipf(folded) < 4.5)
