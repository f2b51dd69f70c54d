"""Detectors that a user writes: regular expressions, deny lists and functions."""

import importlib
import operator
import runpy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import regex

from selectivedp.detect.mentions import Phrases
from selectivedp.detect.patterns import Shape
from selectivedp.errors import DetectionError, InputError
from selectivedp.records import read_lines
from selectivedp.spans import Span, merge_spans

SpanFunction = Callable[[str], Iterable[Any]]


class Patterns:
    """Marks the matches of each label's regular expression, or just their group `secret`."""

    def __init__(self, patterns: Iterable[tuple[str, str]], name: str = "regex") -> None:
        self.name = name
        self._shapes = []
        for number, (label, pattern) in enumerate(patterns, 1):
            try:
                self._shapes.append(Shape(label, regex.compile(pattern, regex.MULTILINE)))
            except regex.error as error:
                raise InputError(f"{name}: pattern {number} is broken at {error.pos}") from None

    def detect(self, texts: Sequence[str]) -> list[list[Span]]:
        return [
            merge_spans(s for shape in self._shapes for s in shape.find(text) if s.start < s.end)
            for text in texts
        ]


class DenyList:
    """Marks each label's phrases as whole words, in any case or spacing."""

    def __init__(self, phrases: Iterable[tuple[str, str]], name: str = "deny") -> None:
        self.name = name
        self._phrases = Phrases()
        for number, (label, phrase) in enumerate(phrases, 1):
            if not self._phrases.add(phrase, label):
                raise InputError(f"{name}: entry {number} has no letter or digit")

    def detect(self, texts: Sequence[str]) -> list[list[Span]]:
        return [merge_spans(self._phrases.find(text)) for text in texts]


class Function:
    """Marks what a function of the text returns: (start, end[, label]) tuples, or such dicts."""

    def __init__(self, function: SpanFunction, name: str | None = None) -> None:
        self.name = name or getattr(function, "__name__", type(function).__name__)
        self._function = function

    def detect(self, texts: Sequence[str]) -> list[list[Span]]:
        return [list(self._function(text)) for text in texts]


def checked_spans(text: str, items: Iterable[Any], name: str) -> Iterator[Span]:
    """A detector's answer for a text, as spans that lie within it."""
    for item in items:
        if isinstance(item, Mapping):
            item = (item["start"], item["end"], item.get("label", "SECRET"))
        start, end, *rest = item
        label = rest[0] if rest else "SECRET"
        span = Span(operator.index(start), operator.index(end), label)
        if not 0 <= span.start <= span.end <= len(text) or not isinstance(label, str):
            raise DetectionError(
                f"{name} gave a span outside its text, or a label that is no string"
            )
        if span.start < span.end:
            yield span


def read_list(path: str) -> list[tuple[str, str]]:
    """A file's entries with their labels: one a line, after an optional label and a tab."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"cannot read {path}: it is not a file")
    rows = [line.strip().split("\t", 1) for line in read_lines(file) if line.strip()]
    if not rows:
        raise InputError(f"{path} is empty")
    return [(row[0].strip() if row[1:] else "SECRET", row[-1].strip()) for row in rows]


def import_object(source: str, name: str) -> Any:
    """An object from a Python file, or from a module that is installed or in this folder."""
    file = Path(source if source.endswith(".py") else f"{source}.py")
    try:
        names = (
            runpy.run_path(str(file)) if file.is_file() else vars(importlib.import_module(source))
        )
    except Exception as error:
        raise InputError(f"cannot import {source}: {type(error).__name__}: {error}") from error
    if name not in names:
        raise InputError(f"{source} has nothing called {name}")
    return names[name]
