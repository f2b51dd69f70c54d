"""From a detector's name to the detector."""

import re
from collections.abc import Callable, Iterable, Sequence

from selectivedp.detect.base import Detector
from selectivedp.detect.policy import Policy
from selectivedp.errors import InputError
from selectivedp.spans import Span

DetectorSpec = str | Detector | Callable[[str], Iterable[Span]]


class _Function:
    def __init__(self, function: Callable[[str], Iterable[Span]]) -> None:
        self.name, self.function = function.__name__, function

    def detect(self, texts: Sequence[str]) -> list[list[Span]]:
        return [[Span(*span) for span in self.function(text)] for text in texts]


def _digits(text: str) -> list[Span]:
    return [Span(*match.span(), "NUMBER") for match in re.finditer(r"\d+", text)]


def _words(text: str) -> list[Span]:
    from wordfreq import zipf_frequency

    return [
        Span(*match.span(), "ID" if re.search(r"\d", match[0]) else "WORD")
        for match in re.finditer(r"\w+(?:[@.-]\w+)*", text)
        if match[0] not in ("SYS", "USR")
        and (re.search(r"[\d@]", match[0]) or zipf_frequency(match[0], "en") < 3.5)
    ]


def get_detector(spec: DetectorSpec) -> Detector:
    """The detector that a name, a Detector or a function from text to spans stands for."""
    return spec if isinstance(spec, Detector) else get_policy(spec)


def get_policy(spec: DetectorSpec) -> Policy:
    if isinstance(spec, Policy):
        return spec
    if isinstance(spec, Detector):
        return Policy(spec.name, (spec,))
    if callable(spec):
        return get_policy(_Function(spec))
    known = {"supplied": [], "digits": [_digits], "fast": [_words], "default": [_words]}
    if unknown := [name for name in spec.split("+") if name not in known]:
        raise InputError(f"no detector is called {unknown[0]!r}; choose from {', '.join(known)}")
    return Policy(spec, tuple(_Function(f) for name in spec.split("+") for f in known[name]))
