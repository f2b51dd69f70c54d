"""Secrets that are known by their context: "my password is ...", or a bare answer to a question."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice

import regex

from selectivedp.detect import lexicon
from selectivedp.detect.chat import Line
from selectivedp.detect.lexicon import FUNCTION_WORDS, WORD, fold, word_set
from selectivedp.detect.patterns import either, matches
from selectivedp.detect.plain_names import find_plain_names
from selectivedp.detect.words import is_name_too
from selectivedp.spans import Span

_FIELDS = {
    "USERNAME": r"user ?name|user ?id|login(?: name| id)?|screen ?name|gamer ?tag|nickname",
    "PASSWORD": r"pass ?(?:word|phrase|code)|pwd|pw|pin(?: number| code)?"
    r"|(?:secret|code|safe) ?word"
    r"|(?:secret|recovery|seed) phrase|(?:security|secret) (?:answer|question|code)|memorable \w+",
    "KEY": r"(?:api|access|secret|private|licen[cs]e)[ _-]?(?:key|token)",
    "EMAIL": r"e-?mail(?: address)?",
    "ADDRESS": r"address",
    "PHONE": r"(?:tele)?phone(?: number)?|mobile number",
    "ZIP": r"zip(?: ?code)?|post(?:al )?code",
    "DATE": r"date of birth|birth ?da(?:y|te)",
    "LOCATION": r"home ?town|city|birthplace|place of birth",
    "ID": r"(?:account|order|customer|member|tracking|booking|reference|case) (?:id|number|code)",
    "PERSON": r"(?<!(?:product|item|brand|file|domain|the|a) )(?:sur)?name",
}
_FIELD = "|".join(rf"(?P<{label}>{pattern})" for label, pattern in _FIELDS.items())
_NAMED_FIELD = regex.compile(rf"(?i)\b(?:{_FIELD})\b")
_STATED = regex.compile(
    rf"(?i)\b(?:{_FIELD})(?: (?:on file|for \w+(?: \w+)?))?"
    r"(?:(?: is| was| will be|['’]s)(?: now| actually| still)?:? +| ?[:=] *"
    r"|(?<=\b(?:re)?(?:set|changed?) \w+ \w+) to )"
)
_INTRODUCED = regex.compile(
    r"(?i)\b(?:(?P<sure>calls? me|(?:is|was|am|['’]m) (?:called|named)|named|goes by|go by)"
    r"|i am|i['’]?m|this is|dear|hi|hello|hey|thanks|thank you|regards|sincerely"
    r"|(?:my|our|his|her) (?:wife|husband|son|daughter|kid|mom|dad|brother|sister|friend|boss)),? "
    r"(?=(?P<name>\p{L}+)\b(?!['’]))"
)
_ASKS = regex.compile(
    r"(?i)\?|\b(?:what(?:['’]?s| is| was)|(?:may|can|could) (?:i|you|we)|need|provide|confirm"
    r"|verify|enter|give|tell|send|state|spell|please)\b"
)
_ASKS_ANYTHING = regex.compile(
    r"(?i)\bwhat(?:['’]?s| is| was| are) (?:the \w+ of )?your ([^?\n]*)"
    r"|(?:^|[.!?] )(?:and )?your ([\w ]{1,40})\?"
)
_ASKS_OTHERWISE = regex.compile(
    r"(?i)\b(?:(?P<PERSON>who am i (?:speak|talk|chatt)ing|who is (?:this|calling))"
    r"|(?P<LOCATION>where (?:do you live|were you born|are you from))|(?P<ORG>where do you work))"
)
_NOT_PRIVATE = regex.compile(
    rf"(?i)\b{either('problem question issue concern reason level status method opinion')}"
)
_LEAD_IN = regex.compile(
    r"(?i)(?:\W*\b(?:yes|yeah?|yep|sure|ok|okay|oh|ah|um|uh|well|hi|hello|thanks|certainly"
    r"|of course|sure thing|no problem|i think|i believe|(?:it|that)(?:['’]?s| is| was| would be"
    r"| should be)|i am|i['’]?m|this is|here it is)\b)*\W*"
)
# A value runs to the end of its clause.
_VALUE = regex.compile(
    r"\"(?P<value>[^\"\n]{1,80})\"|['“‘](?P<value>[^\n]{1,80}?)['”’](?!\w)"
    r"|(?P<value>[^\s.,;!?][^\n]{0,120}?)(?=[.,;!?]*(?:\s*(?:\n|\Z)"
    r"| (?:and|but|so|if|or|because|please)"
    r" (?:my|the|i|it|you|that|is|\w+ (?:id|is|number))\b)|[.,;!?]+ |  | \S+:| - )"
)
# What is said of a field, or in reply, in place of a value.
_PREDICATES = word_set("""
    actually alright already always attached awesome bad blocked broken case certainly changed
    checking coming compromised cool correct correctly different done either empty expired fine
    forgot forgotten found getting give going gone good got great hang hold incorrect incorrectly
    invalid known linked listed locked long looking lost misspelled missing moment needed never
    perfect probably ready required reset right same saved second sent short showing spelled stolen
    supposed unknown updated used valid wait weak working wrong
""")
_ZIP = regex.compile(r"\d{5}(?:-\d{4})?\b")
_OPEN_VALUED = ("PASSWORD", "USERNAME", "KEY", "PERSON", "LOCATION", "ORG", "WORD")
_MOST_WORDS = {"PASSWORD": 12, "ADDRESS": 12, "USERNAME": 2, "KEY": 1}
_MODAL_NAMES = ("Will", "May")
_REPLIES = 3  # messages in a row that may hold the answer


def find_cued(text: str, lines: Sequence[Line]) -> Iterator[Span]:
    """Values that the text announces, names that it introduces, and answers to its questions."""
    for match in matches(_STATED, text):
        if match.lastgroup in _OPEN_VALUED:
            yield from _value(text, match.end(), len(text), match.lastgroup, bare=False)
    for match in matches(_INTRODUCED, text):
        name, folded = match["name"], fold(match["name"])
        if folded in FUNCTION_WORDS:
            is_name = name in _MODAL_NAMES and "," not in match[0]
        else:
            is_given = lexicon.is_given_name(folded) and is_name_too(folded)
            is_name = is_given or (bool(match["sure"]) and name.istitle())
        if is_name:
            yield Span(match.start("name"), match.end("name"), "FIRST_NAME")
    yield from find_plain_names(text)
    for index, line in enumerate(lines):
        yield from _speaker(text, line)
        if label := _asked_for(text[line.content : line.end]):
            if not line.tag and (mark := text.rfind("?", line.content, line.end) + 1):
                yield from _answer(text, mark, line.end, label)
            for reply in _replies(line, lines[index + 1 : index + 3 * _REPLIES]):
                yield from _answer(text, reply.content, reply.end, label)


def _speaker(text: str, line: Line) -> Iterator[Span]:
    """A tag that is a name even though its words are ordinary, like "Rose"."""
    words = fold(line.tag).split()
    if not 0 < len(words) <= 3 or line.has_role:
        return
    if lexicon.is_given_name(words[0]) or line.tag in _MODAL_NAMES:
        start = text.index(line.tag, line.start)
        yield Span(start, start + len(line.tag), "PERSON" if words[1:] else "FIRST_NAME")


def _asked_for(message: str) -> str | None:
    """The label of what a message asks for, if that is private."""
    if field := _NAMED_FIELD.search(message):
        wanted = regex.search(r"(?i)\b(?:your|\w+ (?:is|was) the|which|the \w+ address)\b", message)
        if (wanted or len(message) < 30) and _ASKS.search(message):
            return field.lastgroup
    if other := _ASKS_OTHERWISE.search(message):
        return other.lastgroup
    anything = _ASKS_ANYTHING.search(message)
    return "WORD" if anything and not _NOT_PRIVATE.search(anything[0]) else None


def _replies(question: Line, following: Sequence[Line]) -> Iterator[Line]:
    """The next speaker's first few messages; without tags, the next line."""
    said = (line for line in following if line.content < line.end)
    if not question.tag:
        return islice(said, 1)
    turns = (turn for tag, turn in groupby(said, lambda line: line.tag) if tag != question.tag)
    return islice(next(turns, ()), _REPLIES)


def _answer(text: str, start: int, end: int, label: str) -> Iterator[Span]:
    lead_in = _LEAD_IN.match(text, start, end)
    if lead_in and not _NAMED_FIELD.search(text, lead_in.end(), end) and "?" not in text[start:end]:
        yield from _value(text, lead_in.end(), end, label, bare=True)


def _value(text: str, start: int, end: int, label: str, bare: bool) -> Iterator[Span]:
    """The value that begins at `start`, unless the words there are a remark instead."""
    match = _VALUE.match(text, start, end)
    words = list(WORD.finditer(text, *match.span("value"))) if match else []
    if not match or not words:
        return
    if label == "ZIP" and (code := _ZIP.match(text, start, end)):
        yield Span(code.start(), code.end(), label)
        return
    quoted = match.start("value") > start
    remarks = [fold(w[0]) in FUNCTION_WORDS or fold(w[0]) in _PREDICATES for w in words]
    if quoted or (label == "PASSWORD" and (not remarks[0] or 2 * sum(remarks) < len(words))):
        ends_in_sign = not quoted and text.startswith("!", match.end()) and not match[0].isalpha()
        yield Span(match.start("value"), match.end("value") + ends_in_sign, label)
        return
    if label == "PERSON":
        names = _name_words([word[0] for word in words])
        remarks = [remark and not name for remark, name in zip(remarks, names, strict=True)]
    count = remarks.index(True) if any(remarks) else len(words)
    most = _MOST_WORDS.get(label, 4)
    if count == 0 or (bare and (count > most or (count < len(words) and label != "ADDRESS"))):
        return
    has_digit = any(map(str.isdigit, match["value"]))
    if (label == "ADDRESS" and not has_digit) or (label != "ADDRESS" and words[0][0].isdigit()):
        return  # another field's value, or no value
    if label == "PERSON" and not words[0][0].replace("'", "").isalpha():
        return
    if label in ("USERNAME", "KEY"):
        stop = start + len(" ".join(match["value"].split(" ")[: min(count, most if bare else 1)]))
        yield Span(start, stop, label)
    elif label in _OPEN_VALUED or label == "ADDRESS":
        yield Span(words[0].start(), words[min(count, most) - 1].end(), label)


def _name_words(words: Sequence[str]) -> Iterator[bool]:
    """For each word of a stated name, whether it is a name even if it reads as a remark."""
    all_names = all(lexicon.is_name(w) or not lexicon.is_ordinary(w) for w in map(fold, words))
    for index, word in enumerate(words):
        folded = fold(word)
        if folded in FUNCTION_WORDS:
            is_modal_name = word in _MODAL_NAMES and index in (0, len(words) - 1)
            yield is_modal_name or (all_names and lexicon.is_name(folded))
        else:
            yield (all_names and lexicon.is_name(folded)) or (index > 0 and word.istitle())
