"""The `fast` and `default` detectors: shapes, cues and word lists, without or with a NER model."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain

import regex

from selectivedp.detect import lexicon
from selectivedp.detect.addresses import find_addresses
from selectivedp.detect.base import detect_in_windows
from selectivedp.detect.chat import Line, lines
from selectivedp.detect.cores import map_on_cores
from selectivedp.detect.cues import find_cued
from selectivedp.detect.keyed import find_keyed
from selectivedp.detect.labels import GREETING, label_names, with_lookalike_names
from selectivedp.detect.lexicon import FUNCTION_WORDS, GENERIC_WORDS, WORD, fold
from selectivedp.detect.patterns import all_shapes, find_shapes
from selectivedp.detect.words import NAME_LABELS, find_words, is_name_too, join_names, word_label
from selectivedp.spans import Span, merge_spans

Entity = tuple[Span, float]  # with the model's confidence

# What a NER model must reach when every word of an entity is an ordinary one.
SURE_OF_PHRASE = 0.7
SURE_OF_WORD = 0.97


class Rules:
    """Marks what has a secret's shape or context, and every word that is not an ordinary one."""

    def __init__(
        self, name: str, entities: Callable[[list[str]], list[list[Entity]]] | None = None
    ) -> None:
        self.name, self._entities = name, entities

    def detect(self, texts: Sequence[str]) -> list[list[Span]]:
        keyed = list(map(find_keyed, texts))
        found = detect_in_windows([each.text for each in keyed], self._find)
        return [
            merge_spans([*each.spans, *spans]) for each, spans in zip(keyed, found, strict=True)
        ]

    def _find(self, texts: list[str]) -> list[list[Span]]:
        each = partial(map_on_cores, characters=sum(map(len, texts)))
        split = [list(lines(text)) for text in texts]
        said = [
            [text[line.open : line.end] for line in its]
            for text, its in zip(texts, split, strict=True)
        ]
        # Lines recur in chats. Each is read alone, so it need be read only once.
        messages = list(dict.fromkeys(chain.from_iterable(said)))
        entities: list[list[Entity]] = [[] for _ in messages]
        if self._entities:
            entities = self._entities(each(_printed, messages))
        judged = dict(zip(messages, each(_in_message, messages, entities), strict=True))
        return each(_in_text, texts, split, [[judged[message] for message in its] for its in said])


def _in_message(message: str, entities: Iterable[Entity]) -> list[Span]:
    trimmed = ((_without_greeting(message, span), confidence) for span, confidence in entities)
    named = [span for entity in trimmed if (span := _naming(message, *entity))]
    return merge_spans([*find_shapes(message, all_shapes()), *named, *find_words(message)])


def _in_text(text: str, its_lines: list[Line], by_line: list[list[Span]]) -> list[Span]:
    spans = [
        Span(line.open + start, line.open + end, label)
        for line, found in zip(its_lines, by_line, strict=True)
        for start, end, label in found
    ]
    # A shape gives a surer label than a question does, and a question than a word list.
    shaped = [span for span in spans if span.label not in (*NAME_LABELS, "ID", "NUMBER")]
    cued = list(find_cued(text, its_lines))
    spans = with_lookalike_names(text, merge_spans([*shaped, *cued, *spans]), cued)
    spans = merge_spans(join_names(text, spans))
    spans = merge_spans([*find_addresses(text, spans), *spans])
    return label_names(text, spans, cued, is_chat=any(line.has_role for line in its_lines))


def _printed(message: str) -> str:
    return WORD.sub(_as_in_print, message)


def _as_in_print(match: regex.Match) -> str:
    """Capitalise a known name and stop a word shouting, since NER models lean on case."""
    word, folded = match[0], fold(match[0])
    if not word.isascii() or not (word.islower() or (word.isupper() and len(word) > 3)):
        return word
    if lexicon.is_ordinary(folded):
        return folded
    return word.capitalize() if lexicon.is_proper(folded) or lexicon.is_name(folded) else word


def _without_greeting(message: str, entity: Span) -> Span:
    """A NER model takes the "Hi" into some names and not into others."""
    greeting = GREETING.match(message, entity.start, entity.end)
    return entity._replace(start=greeting.end()) if greeting else entity


def _naming(message: str, entity: Span, confidence: float) -> Span | None:
    """The entity, unless it names nothing in particular or the word lists label it better."""
    value = message[entity.start : entity.end]
    words = [word for word in map(fold, WORD.findall(value)) if word not in FUNCTION_WORDS]
    if not words:
        is_name = value.istitle() and entity.label == "PERSON" and fold(value) in ("will", "may")
        is_state = len(value) == 2 and value.isupper() and entity.label == "LOCATION"
        return entity if is_name or is_state else None
    if all(map(lexicon.is_ordinary, words)):
        return entity if _is_named_by(words, entity.label, confidence) else None
    if len(words) == 1:
        guess = word_label(value)
        if entity.label == "NAME" or guess in ("ID", "WORD") or not value.isalpha():
            return entity._replace(label=guess) if guess != "NAME" and value.isalpha() else None
        if (entity.label, guess) == ("PERSON", "FIRST_NAME"):
            return entity._replace(label=guess)
    return entity


def _is_named_by(words: list[str], label: str, confidence: float) -> bool:
    """Whether ordinary words make a name. "Red Cross" does; "the Supreme Court" does not."""
    if all(word in GENERIC_WORDS or lexicon.is_everyday(word) for word in words):
        return False
    if label == "NAME" or max(map(len, words)) == 1:
        return label == "PERSON"
    if label == "PERSON" and any(map(is_name_too, words)):
        return True
    return confidence >= (SURE_OF_PHRASE if len(words) > 1 else SURE_OF_WORD)
