"""Secrets that are known by their shape: Presidio's patterns and this package's own."""

import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import regex

from selectivedp.errors import DetectionError
from selectivedp.spans import Span

TIMEOUT = 20.0  # seconds for one pattern on a text, and as long again for each million characters


def matches(pattern: regex.Pattern, text: str) -> list[regex.Match]:
    """Every match, or an error: a search that is cut short must not pass for a clean text."""
    for _ in range(2):  # the clock also runs while a process is suspended
        with suppress(TimeoutError):
            return list(pattern.finditer(text, timeout=TIMEOUT * (1 + len(text) / 1e6)))
    raise DetectionError("a pattern timed out on a text")


def either(words: str) -> str:
    """An expression for any of some expressions without spaces, tried longest first."""
    return f"(?:{'|'.join(sorted(words.split(), key=len, reverse=True))})"


class Shape(NamedTuple):
    """A pattern whose group `secret`, or else whole match, is a secret."""

    label: str
    pattern: regex.Pattern
    hint: str = ""  # the key of _HINTS that a line must match to be worth searching
    check: Callable[[str], object] | None = None

    def find(self, text: str) -> Iterator[Span]:
        group = "secret" if "secret" in self.pattern.groupindex else 0
        for match in matches(self.pattern, text):
            if self.check is None or self.check(match[0]):
                yield Span(match.start(group), match.end(group), self.label)


_SMALL = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fourty fifty sixty seventy eighty ninety
    hundred thousand million billion
"""
_SPELLED = either(_SMALL)
_DIGIT_WORD = either(_SMALL + " oh o nought naught nil niner double triple") + r"\b"
_SPELLED_RUN = rf"{_SPELLED}(?:(?:[ -]| and ){_SPELLED}\b){{0,8}}+"
_NTH = either("""
    first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
    fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth
""")
_FIGURES = r"\d+(?:[.,]\d+| \d{3}\b){0,6}(?: ?(?:million|billion|thousand|bn|k|m)\b)?"
_AMOUNT = rf"(?:{_FIGURES}|{_SPELLED_RUN})"
_MONTHS = """
    january february march april may june july august september october november december jan feb
    mar apr jun jul aug sep sept oct nov dec
"""
_MONTH = either(_MONTHS) + r"\b"
_WEEKDAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)days?\b"
_DAY = rf"(?:[0-3]?\d(?:st|nd|rd|th)?|(?:(?:twenty|thirty)[ -])?{_NTH})\b"
_DAYS = rf"{_DAY}(?:(?:, | and | to | ?[-–] ?){_DAY}){{0,4}}"
_YEAR = rf"(?:\d{{4}}\b|['’]\d\d\b|(?:nineteen|twenty|two thousand)(?: and)? {_SPELLED_RUN}\b)"
_CLOCK = r"(?:\d\d?(?:[:.]\d\d){0,2} ?[ap]\.?m\b|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|\b))"
_PERIOD = r"(?:second|minute|min|hour|hr|day|night|week|month|year|yr|decade)s?\b"
_LENGTH = rf"{_AMOUNT}(?: and a half)?[ -](?:business |working |calendar )?{_PERIOD}"
_CODES = either("""
    USD EUR GBP CHF JPY CNY INR CAD AUD NZD SEK NOK DKK PLN CZK HUF RON RUB RUR UAH TRY TRL BGN HRK
    SKK DEM FRF ITL ATS NLG FIM BRL MXN ZAR Rs
""")
_CURRENCY = either("""
    dollar buck euro pound cent pence yen yuan rupee franc peso kronor kroner krone zloty złoty lira
    lire rouble ruble koruna forint schilling quid usd eur gbp
""")
_AT = r"(?: ?@ ?| at | ?[(\[{<] ?at ?[)\]}>] ?)"
_DOT = r"(?:\.| \. | dot | ?[(\[{<] ?dot ?[)\]}>] ?)"
_TOP = either("com org net edu gov mil info biz io co ai app dev uk de fr nl ca au ru br ch eu")
_NOT_A_MAILBOX = either(
    "me us him her them it is or and online available found look more site website"
)
_GAP = r"(?:[ .\u00a0\u2010-\u2015/-]|\) ?| ?\(| - )"

_HINTS = {
    "digit": regex.compile(r"\d"),
    "number": regex.compile(rf"(?i)\d|\b{_SPELLED}\b"),
    "date": regex.compile(rf"(?i)\d|\b(?:{_MONTH}|{_WEEKDAY})"),
    "link": regex.compile(r"(?i)[@/]|\w\.\w|\bdot\b| \. \w|\w:\w*:"),
    "letters": regex.compile(r"\b\p{L}[ .,-]+\p{L}\b"),
}
# Of two matches with the same extent, the earlier shape gives the label.
_SHAPES = [
    ("EMAIL", "link", r"(?<![\w.+'-])[\w.+'-]++@[\w-]++(?:\.[\w-]++)*"),
    (
        "EMAIL",
        "link",
        rf"(?i)(?<![\w.+-])(?!{_NOT_A_MAILBOX} at )[\w.+-]++"
        rf"(?: (?:dot|underscore|dash) \w++){{0,3}}"
        rf"{_AT}(?!www)(?:[\w-]++{_DOT}){{1,3}}(?:{_TOP}|(?<=dot[)\]}}> ]+)[a-z]{{2,6}})\b",
    ),
    (  # with a stray space at a dot
        "EMAIL",
        "link",
        rf"(?i)(?:(?<=(?:\b(?:to|at|is|e?mail)|:) )(?!{_NOT_A_MAILBOX}\b)\w++(?: ?\. | \.))?"
        rf"(?<![\w+'-])[\w.+'-]++@[\w-]++(?:\.[\w-]++| ?\. ?(?-i:{_TOP})\b)+",
    ),
    ("URL", "link", r"(?i)\b(?:[a-z]{2,12}://|www\.)[^\s<>\"]*[^\s<>\".,;:!?)\]']"),
    ("URL", "link", rf"(?i)(?<![\w.@-])(?:[\w-]++(?:\.| dot )){{1,5}}{_TOP}\b(?:/\S*[\w/])?"),
    ("USERNAME", "link", r"(?<![\w@/])(?:@|/?u ?/ ?|(?<!@[-,.])@ )\p{L}[\w.-]*\w"),
    (
        "DATE",
        "date",
        rf"(?i)\b(?:{_WEEKDAY},? (?:the )?)?(?:{_DAYS}(?: day)?(?: of |[ -])?{_MONTH}(?<!first may)"
        rf"(?:\.?(?: ?, |[ -]){_YEAR})?|{_MONTH}\.? (?:the )?{_DAYS}(?:(?: ?,)? {_YEAR})?"
        rf"|{_MONTH}(?:[.,]| of)? {_YEAR})(?:(?:,| at)? {_CLOCK})?",
    ),
    (
        "DATE",
        "digit",
        rf"(?i)\b(?:\d{{4}}(?:[/.-]\d\d?){{2}}|(?:\d\d?[/.-]){{2}}(?:\d\d){{1,2}})"
        rf"(?:[ T]{_CLOCK}|\b)",
    ),
    (
        "DATE",
        "date",
        rf"(?i)\b(?:spring|summer|autumn|fall|winter|early|late|mid)(?: of|)[ -]{_YEAR}",
    ),
    ("DATE", "date", rf"(?i)\b(?:{_WEEKDAY}|(?!may|mar\b){_MONTH})"),
    (
        "DATE",
        "date",
        r"(?i)\b(?:in|of|since|until|last|next|early|late|mid|from)[ -](?P<secret>may)\b",
    ),
    ("TIME", "number", rf"(?i)\b(?:{_CLOCK}|{_AMOUNT} o['’]clock)"),
    ("AGE", "number", rf"(?i)\b(?:aged|age of) (?P<secret>{_AMOUNT})\b"),
    (
        "DURATION",
        "number",
        rf"(?i)\b(?!one (?:sec|min))(?:{_AMOUNT}(?: ?[-–] ?| to | or ))?{_LENGTH}"
        rf"(?:(?:,| and|, and) {_LENGTH}){{0,3}}",
    ),
    (
        "MONEY",
        "number",
        rf"(?:\p{{Sc}}|\b{_CODES}\.?) ?(?=\d)(?i:{_AMOUNT})"
        rf"|\b(?i:{_AMOUNT}) ?(?:\p{{Sc}}|{_CODES}\b|(?:\p{{Lu}}\w+ )?(?i:{_CURRENCY}s?)\b)",
    ),
    ("PERCENT", "number", rf"(?i)\b{_AMOUNT} ?(?:%|per ?cent\b)"),
    ("ORDINAL", "digit", r"(?i)\b\d{1,3}(?:st|nd|rd|th)\b"),
    ("YEAR", "digit", r"\b(?:19|20)\d\d\b"),
    ("CARD", "digit", r"\b\d{4}(?:[ -]\d{4}){3}\b"),
    (  # in any case, and mistyped too
        "IBAN",
        "digit",
        r"(?i)\b[a-z]{2}\d\d [a-z\d]{4}(?: (?=[a-z]{0,3}\d)[a-z\d]{4}){2,6}(?: \d{1,3})?\b",
    ),
    ("SSN", "digit", r"\b\d{3}-\d\d-\d{4}\b"),
    (
        "PHONE",
        "digit",
        rf"(?i)(?<![\w+])(?:\+ ?\(?\d(?:{_GAP}{{0,2}}\d){{6,14}}|\(\d{{2,5}}\)(?:{_GAP}?\d){{5,9}}"
        rf"|(?:1{_GAP})?\d{{3}}{_GAP}\d{{3}}{_GAP}\d{{3,4}}|\d{{3}}[ -]\d{{4}}"
        rf"|0\d{{1,4}}(?:{_GAP}\d{{2,8}}){{2,4}}|0\d{{2,4}}{_GAP}\d{{6,8}})"
        r"(?: ?(?:x|ext\.?|extension) ?\d{1,6})?(?!\w)",
    ),
    (
        "ZIP",
        "digit",
        r"\b(?:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d|\d{4} [A-Z]{2})\b",
    ),
    (
        "ZIP",
        "digit",
        r"(?i)\b(?:zip(?: ?code)?|post(?:al)? ?code)(?: is| was|:)? (?P<secret>\d{5}(?:-\d{4})?)\b",
    ),
    ("ID", "digit", r"\b(?:\d{6,}|\d{3,}/\d\d|\d{3,}(?:-\d{3,})+)\b"),
    ("NUMBER", "digit", r"\b\d+(?:(?:[ .,/:\u00a0-]| - )\d+)*\b"),
    (
        "NUMBER",
        "number",
        rf"(?i)\b(?:(?:oh|o|nought|double|triple)[ -]){{0,4}}(?:{_SPELLED}|\d+)\b"
        rf"(?:(?:[ ,.-]{{1,3}}|(?<=hundred|thousand|illion) and | (?:point|dot|dash) )"
        rf"(?:{_DIGIT_WORD}|(?:(?<=\p{{L}}\W{{1,3}})\d+|\d)\b))+",
    ),
    ("NUMBER", "number", rf"(?i)\b(?!one|two|three\b|zero){_SPELLED}\b"),
    ("ID", "letters", r"(?<![\w'’]|['’] )(?:\p{L}[ .,-]{1,3}){2,}\p{L}(?![\w'’])"),
]


@functools.cache
def own_shapes() -> list[Shape]:
    return [Shape(label, regex.compile(pattern), hint) for label, hint, pattern in _SHAPES]


@functools.cache
def all_shapes() -> list[Shape]:
    """Presidio's shapes, then this package's.

    Presidio's own `analyze` skips a pattern that times out, and its check of e-mail addresses
    downloads a suffix list. So its patterns run here, and only its checksums are called.
    """
    from presidio_analyzer import predefined_recognizers as presidio

    card, iban = presidio.CreditCardRecognizer(), presidio.IbanRecognizer()
    crypto = presidio.CryptoRecognizer()
    recognizers: list[tuple[str, Any, str, Any]] = [
        ("CARD", card, "digit", card.validate_result),
        ("IBAN", iban, "digit", iban.validate_result),
        ("KEY", crypto, "digit", crypto.validate_result),
        ("KEY", presidio.UuidRecognizer, "digit", None),
        ("MAC", presidio.MacAddressRecognizer, "link", None),
        ("IP", presidio.IpRecognizer, "link", lambda value: len(value) > 2),
        ("ID", presidio.UkNinoRecognizer, "digit", None),
        ("DATE", presidio.DateRecognizer, "digit", None),
    ]
    return [
        Shape(label, regex.compile(pattern.regex, regex.IGNORECASE), hint, check)
        for label, recognizer, hint, check in recognizers
        for pattern in recognizer.PATTERNS
    ] + own_shapes()


def find_shapes(text: str, shapes: list[Shape]) -> Iterator[Span]:
    """Spans in order of precedence; they may overlap."""
    hinted = {name for name, hint in _HINTS.items() if hint.search(text)}
    for shape in shapes:
        if shape.hint in hinted:
            yield from shape.find(text)
