"""Column names: comparing them, reading their words, and showing them."""

import functools
import re
import unicodedata
from collections.abc import Collection

_MOST_LISTED = 40
# A key of a JSON object can be data, such as an e-mail address, a number or a sentence.
_HEADER = re.compile(r"(?!.*[@=])(?!(?:.*\d){4})(?=.*[^\W\d])(?:\S+ ){0,5}\S+")
_LONGEST_HEADER = 40
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@functools.lru_cache(maxsize=1024)
def label_of(name: str) -> str:
    """A column's name as a span label: " Order id" is ORDER_ID."""
    return "_".join(re.split(r"[\s_-]+", unicodedata.normalize("NFKC", name).strip())).upper()


@functools.lru_cache(maxsize=1024)
def words_of(name: str) -> tuple[str, ...]:
    """The words of a column's name, in lower case and without a remark in brackets.

    "chatId" is ("chat", "id"), "Ticket #" is ("ticket", "no") and "E-mail (work)" is ("email",).
    """
    name = unicodedata.normalize("NFKC", name)
    name = re.sub(r"(?<=\S)\s*[(\[].*?[)\]]", "", name)
    name = _CAMEL_HUMP.sub(" ", name).casefold().replace("#", " no")
    name = re.sub(r"(?<![^\W_])e[\s_-]mail", "email", name)
    return tuple(re.findall(r"[^\W\d_]+", name))


def listed(names: Collection[str]) -> str:
    """Column names for a message. Any that looks like data is counted, and not shown."""
    shown = [repr(name) for name in names if is_header(name)][:_MOST_LISTED]
    if hidden := len(names) - len(shown):
        shown.append(f"{hidden} not shown")
    return ", ".join(shown) or "none"


def is_header(name: str) -> bool:
    """Whether it looks like a column's name, and not like data."""
    return len(name) <= _LONGEST_HEADER and bool(_HEADER.fullmatch(name.strip()))


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())
