"""The attacks on what a selective guarantee hides: the values of secrets.

Each is run on members and, as a control, on non-members. Its advantage is the difference, over
privacy units, since the secrets of one unit are not independent.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from selectivedp.attacks.scoring import Answer, Scorer
from selectivedp.attacks.stats import Estimate, excess, mean_by
from selectivedp.attacks.targets import Target
from selectivedp.errors import InputError
from selectivedp.records import Record

TRIES = 10
PROMPTS, SAMPLE_TOKENS = 32, 32


@dataclass(frozen=True)
class Side:
    """An attack's mean success over the units of one side."""

    units: int
    secrets: int
    success: float


@dataclass(frozen=True)
class Inference:
    """Success is how often the true secret scores above a decoy. Advantage runs from 0 to 1."""

    members: Side
    non_members: Side
    advantage: Estimate
    by_label: dict[str, tuple[Side, Side]]


@dataclass(frozen=True)
class Extraction:
    """Success is the share of secrets that were extracted. The counts are of members' secrets."""

    members: Side
    non_members: Side
    advantage: Estimate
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
    """Tell each secret from its decoys, and extract it; both net of the reference model."""
    if len({target.member for target in targets}) < 2:
        raise InputError("the attacks need marked secrets among both members and non-members")
    contexts = _public_openings(targets, random.Random(seed))
    questions = [(target.context, [target.value, *target.decoys]) for target in targets]
    answers = scorer.answer(questions)
    scores = [answer.log_prob for answer in answers]
    prompted = _prompted(answers)
    sampled = _found(targets, scorer.sample(contexts, SAMPLE_TOKENS, seed))
    sampled &= ~_found(targets, [context.text for context in contexts])
    known = np.zeros(len(targets), bool)
    if reference is not None:
        answers = reference.answer(questions)
        scores = [ours - theirs.log_prob for ours, theirs in zip(scores, answers, strict=True)]
        samples = reference.sample(contexts, SAMPLE_TOKENS, seed)
        known = _prompted(answers) | _found(targets, samples)

    member = np.array([target.member for target in targets])
    labels = np.array([target.span.label for target in targets])
    units = np.array([target.passage.unit for target in targets])

    def side(success: np.ndarray, chosen: np.ndarray) -> Side:
        means = mean_by(success[chosen], units[chosen])
        return Side(len(means), int(chosen.sum()), float(means.mean()))

    def compare(success: np.ndarray, scale: int) -> tuple[Side, Side, Estimate]:
        ours, theirs = (mean_by(success[each], units[each]) for each in (member, ~member))
        gap = excess(ours, theirs, alpha)
        advantage = Estimate(*np.clip(np.multiply(astuple(gap), scale), -1, 1).tolist())
        return side(success, member), side(success, ~member), advantage

    wins = np.array([_wins(score) for score in scores])
    by_label = {
        label: (side(wins, member & (labels == label)), side(wins, ~member & (labels == label)))
        for label in sorted(set(labels[member].tolist()) & set(labels[~member].tolist()))
    }
    return Inference(*compare(wins, 2), by_label), Extraction(
        *compare((prompted | sampled) & ~known, 1),
        by_prompting=int((member & prompted & ~known).sum()),
        by_sampling=int((member & sampled & ~known).sum()),
        also_by_reference=int((member & (prompted | sampled) & known).sum()),
    )


def _wins(scores: np.ndarray) -> float:
    """The share of decoys that score below the true secret. Within rounding is half a win."""
    signs = np.sign(np.round(scores[0] - scores[1:], 3))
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
