"""The Detector protocol, and the windows through which detectors read long texts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Protocol, runtime_checkable

from selectivedp.detect.structure import Content
from selectivedp.spans import Span, merge_spans

WINDOW = 4000
OVERLAP = 300
WINDOWS_AT_ONCE = 4096


@runtime_checkable
class Detector(Protocol):
    """What an object needs in order to be used as a detector: a `name` and a `detect` method.

    A text's spans must not depend on the other texts of the call, or one privacy unit's redacted
    text could reveal another's secrets.

    Examples:
        >>> from selectivedp.detect import get_detector
        >>> class FirstWord:
        ...     name = "first-word"
        ...
        ...     def detect(self, texts):
        ...         return [[Span(0, text.index(" "), "PERSON")] for text in texts]
        >>> get_detector(["digits", FirstWord()]).detect(["Ann is 41"])
        [[Span(start=0, end=3, label='PERSON'), Span(start=7, end=9, label='NUMBER')]]
    """

    @property
    def name(self) -> str:
        """What reports call the detector."""

    def detect(self, texts: Sequence[str]) -> list[list[Span]]:
        """The spans of each text, in order. Raises if any text could not be examined whole."""


def windows(text: str) -> Iterator[tuple[int, int]]:
    """Cover a text with ranges that overlap by at least OVERLAP, cut at lines or else words."""
    start = 0
    while len(text) - start > WINDOW:
        end = _break_before(text, start + WINDOW)
        yield start, end
        start = _break_before(text, end - OVERLAP)
    yield start, len(text)


def _break_before(text: str, position: int) -> int:
    for separator in "\n ":
        found = text.rfind(separator, position - OVERLAP, position)
        if found >= 0:
            return found + 1
    return position


def detect_in_windows(
    texts: Sequence[str], find: Callable[[list[str]], Iterable[Iterable[Span]]]
) -> list[list[Span]]:
    """Run `find` on batches of windows of the texts' content, and unite each text's spans."""
    contents = list(map(Content, texts))
    texts = [content.text for content in contents]
    found: list[list[Span]] = [[] for _ in texts]
    places = ((index, *window) for index, text in enumerate(texts) for window in windows(text))
    while batch := list(islice(places, WINDOWS_AT_ONCE)):
        results = find([texts[index][start:end] for index, start, end in batch])
        for (index, offset, _), spans in zip(batch, results, strict=True):
            found[index] += (Span(offset + s.start, offset + s.end, s.label) for s in spans)
    return [merge_spans(each.within(spans)) for each, spans in zip(contents, found, strict=True)]
