"""The `fast` and `default` detectors: shapes, cues and word lists, without or with a NER model."""

from collections.abc import Iterable, Iterator, Sequence

from selectivedp.detect import lexicon
from selectivedp.detect.addresses import find_addresses
from selectivedp.detect.base import Detector, detect_in_windows
from selectivedp.detect.chat import Line, lines
from selectivedp.detect.cues import find_cued
from selectivedp.detect.lexicon import FUNCTION_WORDS, GENERIC_WORDS, WORD, fold
from selectivedp.detect.patterns import find_shapes
from selectivedp.detect.words import find_words, join_names
from selectivedp.spans import Span, merge_spans


class Rules:
    """Marks what has a secret's shape or context, and every word that is not an ordinary one."""

    def __init__(self, name: str, entities: Detector | None = None) -> None:
        self.name, self._entities = name, entities

    def detect(self, texts: Sequence[str]) -> list[list[Span]]:
        return detect_in_windows(texts, self._find)

    def _find(self, texts: list[str]) -> Iterator[list[Span]]:
        split = [list(lines(text)) for text in texts]
        messages = {
            text[line.open : line.end]: []
            for text, its_lines in zip(texts, split, strict=True)
            for line in its_lines
        }
        entities: dict[str, list[Span]] = dict(messages)
        if self._entities:
            worded = [message for message in messages if WORD.search(message)]
            found = self._entities.detect([_recase(message) for message in worded])
            entities.update(zip(worded, found, strict=True))
        judged = {message: _in_message(message, spans) for message, spans in entities.items()}
        for text, its_lines in zip(texts, split, strict=True):
            yield _in_text(text, its_lines, judged)


def _in_message(message: str, entities: Iterable[Span]) -> list[Span]:
    """What can be seen in one line alone. Lines recur in chats, and each is judged once."""
    named = [span for entity in entities for span in _naming(message, entity)]
    return merge_spans([*find_shapes(message), *named, *find_words(message)])


def _in_text(text: str, its_lines: list[Line], judged: dict[str, list[Span]]) -> list[Span]:
    spans = []
    for line in its_lines:
        offset = line.open
        spans += [
            Span(offset + s, offset + e, label) for s, e, label in judged[text[offset : line.end]]
        ]
    precise = [span for span in spans if span.label in _PRECISE]
    spans = merge_spans([*precise, *find_cued(text, its_lines), *spans])
    spans = merge_spans(join_names(text, spans))
    return merge_spans([*find_addresses(text, spans), *spans])


# Labels that a shape gives more surely than a question does.
_PRECISE = ("EMAIL", "PHONE", "CARD", "IBAN", "DATE", "URL", "MONEY", "DURATION", "ID", "NUMBER")


def _recase(message: str) -> str:
    """Write known names as in print, since NER models lean on capitals. Offsets are kept."""

    def recased(match: "lexicon.regex.Match") -> str:
        word, folded = match[0], fold(match[0])
        if not word.isascii() or not (word.islower() or (word.isupper() and len(word) > 3)):
            return word
        if lexicon.is_ordinary(folded):
            return folded
        known = lexicon.is_proper(folded) or lexicon.is_name(folded)
        return word.capitalize() if known else word

    return WORD.sub(recased, message)


def _naming(message: str, entity: Span) -> Iterator[Span]:
    """The entity, unless it names nothing in particular, as "the Supreme Court" does not."""
    value = message[entity.start : entity.end]
    words = [fold(word) for word in WORD.findall(value)]
    if all(word in FUNCTION_WORDS for word in words) and value not in ("US", "Will", "May"):
        return
    if (
        entity.label in ("ORG", "NAME", "LOCATION")
        and all(word in GENERIC_WORDS or word in FUNCTION_WORDS for word in words)
        and value != "US"
    ):
        return
    ordinary = all(map(lexicon.is_ordinary, words))
    if entity.label in ("ORG", "NAME") and len(words) == 1 and not ordinary:
        if entity.label == "NAME" or not value.istitle() or any(map(str.isdigit, value)):
            return  # the word lists mark it too, and with a surer label
    if entity.label == "NAME" and ordinary:
        return
    if entity.label == "PERSON" and len(words) == 1:
        if any(map(str.isdigit, value)):
            return
        if lexicon.is_given_name(words[0]):
            entity = entity._replace(label="FIRST_NAME")
    yield entity
