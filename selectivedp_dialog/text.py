"""Sentences, words and overlap."""

import re
from collections.abc import Iterable

_WORD = re.compile(r"\w+(?:'\w+)?")
_SENTENCE = re.compile(r"\S.*?(?:[.!?]+[\"')]*(?=\s|$)|$)", re.DOTALL)


def words(text: str) -> list[str]:
    return _WORD.findall(plain(text))


def plain(text: str) -> str:
    """In lower case, with straight apostrophes and single spaces."""
    return " ".join(text.casefold().replace("’", "'").split())


def sentences(text: str) -> list[str]:
    return _SENTENCE.findall(text)


def content_words(text: str) -> set[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return {word.partition("'")[0] for word in words(text)} - ENGLISH_STOP_WORDS


def overlap(first: str, second: str) -> float:
    """The Jaccard index of two texts' words, less stop words unless one has no others."""
    one, other = content_words(first), content_words(second)
    if not (one and other):
        one, other = set(words(first)), set(words(second))
    return len(one & other) / max(len(one | other), 1)


def addresses(sentence: str, question: str) -> bool:
    """Whether the sentence has most of the question's words, less stop words."""
    wanted = content_words(question)
    return len(wanted & content_words(sentence)) > len(wanted) / 2


def runs(text: str, n: int) -> list[tuple[str, ...]]:
    """Each `n` words in a row."""
    found = words(text)
    return [tuple(found[start : start + n]) for start in range(len(found) - n + 1)]


def distinct(texts: Iterable[str], n: int) -> float:
    """The share of the texts' runs of `n` words that differ."""
    found = [run for text in texts for run in runs(text, n)]
    return len(set(found)) / max(len(found), 1)


def repeats(reply: str, earlier: Iterable[str]) -> list[tuple[str, str]]:
    """Each sentence of the reply with each earlier one that shares half of their words."""
    before = [sentence for text in earlier for sentence in sentences(text)]
    return [(new, old) for new in sentences(reply) for old in before if overlap(new, old) >= 0.5]
