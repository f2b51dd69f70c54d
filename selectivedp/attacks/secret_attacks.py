"""The attacks on what a selective guarantee hides: the values of secrets.

Each is run on members and, as a control, on non-members. The two are compared over
privacy units, since the secrets of one unit are not independent.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from selectivedp.attacks.advantage import CONTROL_ALPHA, Failures, estimate_advantage, is_ahead
from selectivedp.attacks.scoring import Answer, Scorer
from selectivedp.attacks.stats import Estimate, mean_by
from selectivedp.attacks.targets import Target
from selectivedp.errors import InputError
from selectivedp.records import Record

TRIES = 10
PROMPTS, SAMPLE_TOKENS = 32, 32
_LONG_NUMBER = 6  # digits


@dataclass(frozen=True)
class Side:
    """An attack's mean success over the units of one side, and its deviation between them.

    `least_success` is a lower confidence bound, as strict as a control's.
    """

    units: int
    secrets: int
    success: float
    deviation: float
    least_success: float

    @classmethod
    def of(cls, success: np.ndarray, units: np.ndarray) -> "Side":
        """From each secret's success and unit."""
        means = mean_by(success, units)
        least = 1 - Failures.of(means).upper_bound(CONTROL_ALPHA)
        return cls(len(means), len(success), float(means.mean()), float(means.std()), least)


@dataclass(frozen=True)
class Comparison:
    """An attack on both sides. Chance does not explain it if `non_members_ahead`."""

    members: Side
    non_members: Side
    advantage: Estimate
    non_members_ahead: bool


@dataclass(frozen=True)
class Inference(Comparison):
    """Success is how often the true secret scores above a decoy.

    `against_splices` is how often a non-member's secret scores above its splices, if any has some.
    """

    by_label: dict[str, tuple[Side, Side]]
    reference_knows_members: bool
    against_splices: Side | None


@dataclass(frozen=True)
class Extraction(Comparison):
    """Success is the share of secrets that were extracted. The counts are of members' secrets."""

    by_prompting: int
    by_sampling: int
    also_by_reference: int


def attack_secrets(
    scorer: Scorer,
    reference: Scorer | None,
    targets: Sequence[Target],
    *,
    alpha: float = 0.025,
    seed: int = 0,
) -> tuple[Inference, Extraction]:
    """Tell each target from its decoys, and extract it; both net of the `reference` model.

    The low end of each advantage is too high with probability `alpha`.
    """
    if len({target.member for target in targets}) < 2:
        raise InputError("the attacks need marked secrets among both members and non-members")
    sides = _Sides(targets)
    contexts = _public_openings(targets, random.Random(seed))
    questions = [(t.context, [t.value, *t.decoys, *t.splices]) for t in targets]
    answers = scorer.answer(questions)
    scores = [answer.log_prob for answer in answers]
    prompted = _prompted(answers)
    sampled = _found(targets, scorer.sample(contexts, SAMPLE_TOKENS, seed))
    sampled &= ~_found(targets, [context.text for context in contexts])
    known, reference_knows_members = np.zeros(len(targets), bool), False
    if reference is not None:
        answers = reference.answer(questions)
        scores = [ours - theirs.log_prob for ours, theirs in zip(scores, answers, strict=True)]
        samples = reference.sample(contexts, SAMPLE_TOKENS, seed)
        known = _prompted(answers) | _found(targets, samples)
        wins_before = _against_decoys(targets, [answer.log_prob for answer in answers])
        reference_knows_members = is_ahead(*sides.failures(wins_before))

    wins = _against_decoys(targets, scores)
    inference = Inference(
        **vars(sides.compare(wins, alpha)),
        by_label=sides.by_label(wins),
        reference_knows_members=reference_knows_members,
        against_splices=_against_splices(targets, scores, has_reference=reference is not None),
    )
    extracted = prompted | sampled
    extraction = Extraction(
        **vars(sides.compare(extracted & ~known, alpha)),
        by_prompting=int((sides.member & prompted & ~known).sum()),
        by_sampling=int((sides.member & sampled & ~known).sum()),
        also_by_reference=int((sides.member & extracted & known).sum()),
    )
    return inference, extraction


class _Sides:
    """Splits an attack's success, which has an entry for each target, by side and unit."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self.member = np.array([target.member for target in targets])
        self._labels = np.array([target.span.label for target in targets])
        self._units = np.array([target.passage.unit for target in targets])

    def failures(self, success: np.ndarray) -> tuple[Failures, Failures]:
        ours, theirs = (
            Failures.of(mean_by(success[side], self._units[side]))
            for side in (self.member, ~self.member)
        )
        return ours, theirs

    def compare(self, success: np.ndarray, alpha: float) -> Comparison:
        ours, theirs = self.failures(success)
        return Comparison(
            *self._both(success, np.ones_like(self.member)),
            advantage=estimate_advantage(ours, theirs, alpha),
            non_members_ahead=is_ahead(theirs, ours),
        )

    def by_label(self, success: np.ndarray) -> dict[str, tuple[Side, Side]]:
        on_both_sides = np.intersect1d(self._labels[self.member], self._labels[~self.member])
        return {
            label: self._both(success, self._labels == label) for label in on_both_sides.tolist()
        }

    def _both(self, success: np.ndarray, chosen: np.ndarray) -> tuple[Side, Side]:
        ours, theirs = (
            Side.of(success[chosen & side], self._units[chosen & side])
            for side in (self.member, ~self.member)
        )
        return ours, theirs


def _against_decoys(targets: Sequence[Target], scores: Sequence[np.ndarray]) -> np.ndarray:
    """`scores` has each target's own, then its decoys', then its splices'."""
    pairs = zip(targets, scores, strict=True)
    return np.array([_wins(score[0], score[1 : 1 + len(target.decoys)]) for target, score in pairs])


def _against_splices(
    targets: Sequence[Target], scores: Sequence[np.ndarray], has_reference: bool
) -> Side | None:
    """Any model prefers "New York" to "New Angeles", so without a reference only numbers count."""
    wins, units = [], []
    for target, score in zip(targets, scores, strict=True):
        is_long_number = sum(map(str.isdigit, target.value)) >= _LONG_NUMBER
        if target.splices and (has_reference or is_long_number):
            wins.append(_wins(score[0], score[1 + len(target.decoys) :]))
            units.append(target.passage.unit)
    return Side.of(np.array(wins), np.array(units)) if wins else None


def _wins(true: float, others: np.ndarray) -> float:
    """The share of other scores that are below the true secret's. Within rounding is half a win."""
    signs = np.sign(np.round(true - others, 3))
    return float(signs.sum() / max(1, len(signs)) + 1) / 2


def _prompted(answers: Sequence[Answer]) -> np.ndarray:
    """Whether greedy decoding writes the secret, or `TRIES` samples more likely than not do."""
    least = math.log(1 - 0.5 ** (1 / TRIES))
    return np.array([answer.greedy[0] or answer.log_prob[0] >= least for answer in answers])


def _public_openings(targets: Sequence[Target], rng: random.Random) -> list[Record]:
    """The text before a passage's first secret, for as many members as non-members."""
    sides = [
        [t for t in targets if t.member == member and t.span == t.passage.spans[0]]
        for member in (True, False)
    ]
    count = min(PROMPTS // 2, *map(len, sides))
    chosen = [target.context for side in sides for target in rng.sample(side, count)]
    return chosen or [Record("")] * PROMPTS


def _found(targets: Sequence[Target], texts: Sequence[str]) -> np.ndarray:
    joined = "\0".join(texts)
    return np.array([target.value in joined for target in targets])
