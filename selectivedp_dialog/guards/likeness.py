"""Whether a text nearly repeats an earlier one, by its words or by its meaning."""

from collections.abc import Sequence
from typing import NamedTuple

from selectivedp_dialog.pipeline.encoders import SMALL_ENCODER, public_embedder
from selectivedp_dialog.text import overlap, runs, sentences, words

_SAME_WORDS = 0.5  # the Jaccard index
_SAME_MEANING, _SAME_GIST, _SAME_TOPIC = 0.65, 0.55, 0.4  # cosines of two embeddings
_OPENING = 3  # words; a rewording often keeps them, and swaps the rest for synonyms
_SAME_RUN = 5  # words in a row
_SHORTEST = 2  # words of a sentence that counts by itself, as "Sure!" does not
_REMEMBERED = 40  # earlier texts; those before them count only if they are said word for word


class Repeat(NamedTuple):
    """A `passage` of a new text, which is the whole or a sentence, and the text that it repeats."""

    passage: str
    earlier: str


def near_repeats(
    texts: Sequence[str], earlier: Sequence[str], strict: bool = False
) -> list[list[Repeat]]:
    """For each text, what it repeats of the earlier ones. If `strict`, loose paraphrases count."""
    least = _SAME_GIST if strict else _SAME_MEANING
    if not earlier:
        return [[] for _ in texts]
    old = [(passage, text) for text in earlier[-_REMEMBERED:] for passage in _passages(text)]
    new = [(passage, index) for index, text in enumerate(texts) for passage in _passages(text)]
    vectors = public_embedder(SMALL_ENCODER)([passage for passage, _ in [*new, *old]])
    cosines = vectors[: len(new)] @ vectors[len(new) :].T
    old_runs = [set(runs(passage, _SAME_RUN)) for passage, _ in old]
    long_ago = {
        tuple(words(passage)): text
        for text in earlier[:-_REMEMBERED]
        for passage in _passages(text)
    }

    found: list[list[Repeat]] = [[] for _ in texts]
    for (passage, index), row in zip(new, cosines.tolist(), strict=True):
        own_runs = runs(passage, _SAME_RUN)
        for (other, source), other_runs, cosine in zip(old, old_runs, row, strict=True):
            shares_run = not other_runs.isdisjoint(own_runs)
            shares_words = shares_run or overlap(passage, other) >= _SAME_WORDS
            is_reworded = strict and cosine >= _SAME_TOPIC and _open_alike(passage, other)
            if cosine >= least or shares_words or is_reworded:
                found[index].append(Repeat(passage, source))
        if (key := tuple(words(passage))) in long_ago:
            found[index].append(Repeat(passage, long_ago[key]))
    return found


def freshest(wordings: Sequence[str], said: Sequence[str]) -> str:
    """The first wording that repeats nothing said, or else the one unused for longest."""
    for wording, repeats in zip(wordings, near_repeats(wordings, said), strict=True):
        if not repeats:
            return wording

    def last_used(wording: str) -> int:
        return max((turn for turn, text in enumerate(said) if wording in text), default=-1)

    return min(wordings, key=last_used)


def _open_alike(first: str, second: str) -> bool:
    return words(first)[:_OPENING] == words(second)[:_OPENING]


def _passages(text: str) -> list[str]:
    long_enough = [each for each in sentences(text) if len(words(each)) >= _SHORTEST]
    return list(dict.fromkeys([text, *long_enough]))
