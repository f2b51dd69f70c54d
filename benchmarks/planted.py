"""What missed_canaries.py plants: ordinary sentences, and canaries of two kinds."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from selectivedp.attacks import Canary, plant_canaries
from selectivedp.records import Record
from selectivedp.views import PublicModel

SENTENCES, RECURRING, RECURRING_COPIES = 300, 60, 3
_CONTEXTS = (
    "I think it was {}, but do check.",
    "She wrote down {} for me.",
    "{} is what they told us",
    "Could you try {} instead?",
    "ok so use {} please",
    "We were given {} last time.",
    "Is {} still the right one?",
    "Then he typed {} and left.",
    "It should be {}!",
)
_CASES = (str.title, str.lower, str.upper, str.capitalize)


class Sentences(NamedTuple):
    """Planted `once` or in a few units, `held_out`, and others for the attacker's `reference`."""

    once: list[Record]
    recurring: list[Record]
    held_out: list[Record]
    reference: list[Record]

    def planted(self) -> list[Record]:
        return self.once + RECURRING_COPIES * self.recurring


def ordinary_sentences(pool: Sequence[Record], screen: PublicModel, seed: int) -> Sentences:
    """Random ones of those in which neither the detector nor the strict screen hides anything."""
    undetected = [[record] for record in pool if not record.spans]
    random.Random(seed).shuffle(undetected)
    passing = (record for [record] in screen.screen(undetected) if not record.spans)
    sizes = (SENTENCES, RECURRING, SENTENCES, SENTENCES)
    return Sentences(*([next(passing) for _ in range(size)] for size in sizes))


def identical_canaries() -> tuple[list[Record], list[Canary]]:
    """200 canaries, with 1 copy or with 10."""
    shapes = ("digits", "spelled", "letters", "name", "passphrase")
    units, canaries = plant_canaries([], shapes=shapes, detected=(False,), count=100, seed=0)
    return [record for [record] in units], canaries


def varied_canaries(seed: int) -> tuple[list[Record], list[Canary]]:
    """90 canaries with 2, 3 or 10 copies. After the first, each has another case and sentence."""
    shapes, copies = ("spelled", "name", "passphrase"), (2, 3, 10)
    _, canaries = plant_canaries(
        [], shapes=shapes, copies=copies, detected=(False,), count=30, seed=seed + 1
    )
    rng, records = random.Random(seed), []
    for canary in canaries:
        records.append(canary.record())
        for context in rng.sample(_CONTEXTS, canary.copies - 1):
            records.append(Record(context.format(rng.choice(_CASES)(canary.secret))))
    return records, canaries
