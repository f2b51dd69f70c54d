"""Choosing which secrets to attack, and decoys for each.

Members and non-members go through the same steps, so whatever makes a true secret stand out
without memorisation (its format, its fit to the context, a common name) does so on both sides.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from selectivedp.attacks.passages import excerpt
from selectivedp.records import Record
from selectivedp.redact import Fakes
from selectivedp.spans import Span

MIN_CHARACTERS, MAX_CHARACTERS = 4, 80
PER_PASSAGE = 3
_SPLICES = 3
_PIECE = re.compile(r"[^\W\d_]+|.", re.DOTALL)  # a word, or one digit or other character


@dataclass(repr=False)
class Target:
    """A secret, the text before it, and the values that it is to be told from.

    A non-member's secret also has `splices`: its own first half, with the second half of a decoy.
    They are in neither file, so they show whether the model saw the secret after all.
    """

    passage: Record
    span: Span
    member: bool
    decoys: list[str] = field(default_factory=list)
    splices: list[str] = field(default_factory=list)

    @property
    def value(self) -> str:
        return self.passage.text[self.span.start : self.span.end][:MAX_CHARACTERS]

    @property
    def context(self) -> Record:
        return excerpt(self.passage, 0, self.span.start)


def choose_targets(
    members: Sequence[Record], non_members: Sequence[Record], decoys: int, rng: random.Random
) -> list[Target]:
    """Up to three secrets of each sampled passage, with `decoys` decoys each.

    Decoys are other non-members' secrets, as near in label and form as there are, then fakes.
    A value that another non-member also holds is left out: knowing it shows no memorisation.
    """
    holders = defaultdict(set)
    for passage in non_members:
        for start, end, _ in passage.spans:
            holders[passage.text[start:end].casefold()].add(passage.unit)

    targets, pools = [], defaultdict(list)
    for member, passages in ((True, members), (False, non_members)):
        for passage in passages:
            own = set() if member else {passage.unit}
            found = [
                Target(passage, span, member)
                for span in _unforeseeable(passage)
                if holders[passage.text[span.start : span.end].casefold()] <= own
            ]
            targets += rng.sample(found, min(PER_PASSAGE, len(found)))
            for target in () if member else found:
                for form in _forms(target):
                    pools[form].append(target)

    fakes = Fakes()
    for target in targets:
        values = dict.fromkeys([target.value])
        for form in _forms(target):
            others = rng.sample(pools[form], min(len(pools[form]), 4 * decoys))
            values |= dict.fromkeys(
                other.value
                for other in others
                if target.member or other.passage.unit != target.passage.unit
            )
        if len(values) <= decoys:
            values |= dict.fromkeys(fakes(target.span.label, rng) for _ in range(4 * decoys))
        target.decoys = list(values)[1 : decoys + 1]
        if not target.member:
            target.splices = _splices(target.value, target.decoys)
    return targets


def _splices(value: str, decoys: Sequence[str]) -> list[str]:
    """New values that begin as `value` and end as a decoy of the same form. No word is cut."""
    pieces = _PIECE.findall(value)
    middle = len(pieces) // 2
    spliced = [
        "".join(pieces[:middle] + others[middle:])
        for others in map(_PIECE.findall, decoys)
        if list(map(_kind, others)) == list(map(_kind, pieces))
    ]
    return [each for each in spliced if each != value and each not in decoys][:_SPLICES]


def _kind(piece: str) -> str:
    if piece.isdigit():
        return "digit"
    return "word" if piece.isalpha() else piece


def _unforeseeable(passage: Record) -> Iterator[Span]:
    """Secrets that the text before them does not give away, as a name does its e-mail address."""
    text, earlier = passage.text, set[str]()
    for span in passage.spans:
        value = text[span.start : span.end].casefold()
        is_echo = value in text[: span.start].casefold() or any(word in value for word in earlier)
        if len(value.strip()) >= MIN_CHARACTERS and not is_echo:
            yield span
        earlier.update(re.findall(r"[^\W\d_]{4,}|\d{4,}", value))


def _forms(target: Target) -> list[tuple[str, ...]]:
    """Ever looser descriptions of a secret: "Ab 12" has the forms "Aa 00", "Aa 0" and none."""
    form = "".join(
        "0" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c
        for c in target.value
    )
    label = target.span.label
    words = re.sub("a+", "a", form)
    return [(label, "digits", words), (label, "runs", re.sub(r"(.)\1+", r"\1", words)), (label,)]
