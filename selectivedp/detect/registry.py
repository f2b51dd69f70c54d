"""From a detector's name to the detector."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from selectivedp.detect.base import Detector
from selectivedp.detect.custom import (
    DenyList,
    Function,
    Patterns,
    SpanFunction,
    import_object,
    read_list,
)
from selectivedp.detect.policy import Policy
from selectivedp.detect.rules import Rules
from selectivedp.errors import InputError

DetectorSpec = str | Detector | SpanFunction | Sequence[str | Detector | SpanFunction]

NER_MODEL = "dslim/distilbert-NER"
SCREEN_MODEL = "distilbert/distilgpt2"
TIERS = ("low-entity", "high-entity", "low-contextual", "high-contextual")
_PLAIN = ("fast", "supplied", "digits", *TIERS)
_WITH_MODEL = ("default", "screen", "surprisal", "presidio")
_WITH_ARGUMENT = {"ner": "MODEL", "regex": "FILE", "deny": "FILE", "allow": "FILE"}


def get_detector(spec: DetectorSpec = "default") -> Detector:
    """The detector for a name, a Detector or a function from a text to its spans.

    A list of those, or names joined by "+", gives their union. docs/detectors.md lists the names.
    """
    return spec if isinstance(spec, Detector) else get_policy(spec)


def is_built_in(name: str) -> bool:
    """Whether a name is of detectors that read no file and import no code of the user's."""
    return all(part.strip() in (*_PLAIN, *_WITH_MODEL) for part in name.split("+"))


def allowing(phrases: Iterable[str], name: str = "allow:list") -> Policy:
    """What `allow:FILE` is for a file: put it in a list with the detector that it restrains."""
    return Policy(name, spreads=False, allowed=frozenset(phrases))


def already_run(spec: DetectorSpec) -> Policy:
    """A detector's name and allowed phrases alone, for records that carry its spans."""
    return replace(get_policy(spec), finders=(), spreads=False, screen=None)


def with_screen(spec: DetectorSpec) -> Policy:
    """The detector, followed by the screen unless it has one."""
    policy = get_policy(spec)
    return policy if policy.screen else get_policy([policy, "surprisal"])


def get_policy(spec: DetectorSpec) -> Policy:
    if isinstance(spec, Policy):
        return spec
    if isinstance(spec, Detector) and not isinstance(spec, type):
        return Policy(spec.name, (spec,))
    if callable(spec):
        return get_policy(Function(spec))
    if isinstance(spec, str):
        parts = [_parse(part.strip()) for part in spec.split("+")]  # all, before any model loads
        return _union([_build(*part) for part in parts])
    if isinstance(spec, list | tuple) and spec:
        return _union([get_policy(part) for part in spec])
    raise InputError("a detector is a name, a Detector, a function, or a list of those")


def _union(parts: list[Policy]) -> Policy:
    screens = [part.screen for part in parts if part.screen]
    if len(set(screens)) > 1:
        raise InputError("a detector can hold only one screen")
    if all(part.allowed and not part.finders for part in parts):
        raise InputError(
            "an allow list finds nothing alone; add a detector, as in default+allow:FILE"
        )
    return Policy(
        name="+".join(part.name for part in parts),
        finders=tuple(finder for part in parts for finder in part.finders),
        spreads=any(part.spreads for part in parts),
        allowed=frozenset().union(*(part.allowed for part in parts)),
        screen=screens[0] if screens else None,
    )


def _parse(name: str) -> tuple[str, str, str]:
    kind, _, argument = name.partition(":")
    if kind in _WITH_ARGUMENT and not argument:
        raise InputError(f"write this detector as {kind}:{_WITH_ARGUMENT[kind]}")
    if kind in _PLAIN and argument:
        raise InputError(f"the detector {kind} takes nothing after a colon")
    if kind not in (*_PLAIN, *_WITH_MODEL) and not argument:
        known = [*_WITH_MODEL, *_PLAIN, *map(":".join, _WITH_ARGUMENT.items()), "MODULE:FUNCTION"]
        raise InputError(f"no detector is called {name!r}; choose from {', '.join(known)}")
    return name, kind, argument


def _build(name: str, kind: str, argument: str) -> Policy:
    match kind:
        case "supplied":
            return Policy(name, spreads=False)
        case "digits":
            return Policy(name, (Patterns([("NUMBER", r"\d+")], name),), spreads=False)
        case "fast":
            return Policy(name, (Rules(name),))
        case "default":
            return Policy(name, (Rules(name, _classifier(argument or NER_MODEL).entities),))
        case "screen":
            rules = Rules(name, _classifier(NER_MODEL).entities)
            return Policy(name, (rules,), screen=_screen(argument or SCREEN_MODEL))
        case "surprisal":
            return Policy(name, spreads=False, screen=_screen(argument or SCREEN_MODEL))
        case "ner":
            return Policy(name, (_classifier(argument),))
        case "presidio":
            from selectivedp.detect.linguistic import Presidio

            return Policy(name, (Presidio(name, argument or "en_core_web_lg"),))
        case _ if kind in TIERS:
            from selectivedp.detect.linguistic import Tier

            return Policy(name, (Tier(name, TIERS.index(kind)),), spreads=False)
        case "regex":
            return Policy(name, (Patterns(read_list(argument), name),))
        case "deny":
            return Policy(name, (DenyList(read_list(argument), name),))
        case "allow":
            return allowing((phrase for _, phrase in read_list(argument)), name)
    found = import_object(*name.rsplit(":", 1))
    if isinstance(found, Detector):
        return get_policy(found)
    if not callable(found):
        raise InputError(f"{name} is neither a function nor a Detector")
    return get_policy(Function(found, name))


@functools.lru_cache(maxsize=1)
def _classifier(model: str) -> Any:
    from selectivedp.detect.ner import TokenClassifier

    return TokenClassifier(model)


@functools.lru_cache(maxsize=1)
def _screen(model: str) -> Any:
    from selectivedp.detect.screen import Screen

    return Screen(model)
