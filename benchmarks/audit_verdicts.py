"""How often does each verdict fall on a model whose true advantage is known?

No model runs: its scores are simulated. The targets, their decoys, the canaries, the statistics
and the verdict are the real ones, at the default effort.
"""

import argparse
import functools
import math
import random
from collections import Counter

import numpy as np
from scipy import stats

from selectivedp.attacks import Audit, plant_canaries, rank_canaries
from selectivedp.attacks.audit import DECOYS, alpha_of_each_test
from selectivedp.attacks.canary_results import summarise_canaries
from selectivedp.attacks.passages import sample_passages
from selectivedp.attacks.power import sample_sizes
from selectivedp.attacks.scoring import Answer
from selectivedp.attacks.secret_attacks import attack_secrets
from selectivedp.attacks.targets import choose_targets
from selectivedp.records import load_records
from selectivedp.simulate import support_chats

DEMO = (240, 80)  # training and held-out units of examples/demo.py
CANDIDATES = 32  # for a canary with decoys of its own; sentences have the real number
SENTENCE_CANDIDATES = 1024


class SimulatedModel:
    """Scores each value with standard normal noise, and the `leaked` ones higher.

    Either every leaked secret is raised a little, or a share of them is memorised outright. Both
    give exactly the advantage asked for.
    """

    def __init__(
        self, leaked: list[str], advantage: float, outright: bool, seed: int | tuple[int, int]
    ) -> None:
        self._rng = rng = np.random.default_rng(seed)
        if outright:
            raised = 100.0 * (rng.random(len(leaked)) < advantage)
        else:
            raised = np.full(len(leaked), math.sqrt(2) * stats.norm.ppf((1 + advantage) / 2))
        self._scores = dict(zip(leaked, raised + rng.normal(size=len(leaked)), strict=True))

    def answer(self, questions: list) -> list[Answer]:
        answers = []
        for _, values in questions:
            scores = self._rng.normal(size=len(values))
            scores[0] = self._scores.get(values[0], scores[0])
            answers.append(Answer(scores - 200, np.zeros(len(values), bool)))
        return answers

    def sample(self, contexts: list, length: int, seed: int) -> list[str]:
        return []


class SimulatedSentenceModel(SimulatedModel):
    """The same for sentences, which are all scored in one question."""

    def answer(self, questions: list) -> list[Answer]:
        [(_, texts)] = questions
        noise = self._rng.normal(size=len(texts))
        scores = [self._scores.get(text, other) for text, other in zip(texts, noise, strict=True)]
        return [Answer(np.array(scores) - 200, np.zeros(len(texts), bool))]


@functools.cache
def secrets(units: int, held_out: int) -> tuple[list, list]:
    """The targets in simulated chats, and the canaries that training would plant."""
    records, rng = load_records(support_chats(units + held_out)), random.Random(0)
    sides = zip((records[:units], records[units:]), sample_sizes(units, held_out), strict=True)
    passages = (sample_passages(side, size, rng).with_secrets for side, size in sides)
    return choose_targets(*passages, DECOYS, rng), plant_canaries([()] * units, seed=0)[1]


def simulated_audit(
    size: tuple[int, int], advantage: float, outright: bool, seed: int, of_sentences: bool = False
) -> Audit:
    """Only the data's own secrets leak, or only the sentences, so one attack alone can tell."""
    targets, canaries = secrets(*size)
    sentences = [canary for canary in canaries if canary.is_ordinary]
    others = [canary for canary in canaries if not canary.is_ordinary]
    own_advantage, sentence_advantage = (0, advantage) if of_sentences else (advantage, 0)
    leaked = [target.value for target in targets if target.member]
    model = SimulatedModel(leaked, own_advantage, outright, seed)
    texts = [canary.secret for canary in sentences]
    sentence_model = SimulatedSentenceModel(texts, sentence_advantage, outright, (seed, 1))

    alpha = alpha_of_each_test(canaries)
    inference, extraction = attack_secrets(model, None, targets, alpha=alpha)
    ranks = rank_canaries(model, others, candidates=CANDIDATES, stop_early=False)
    ranks += rank_canaries(sentence_model, sentences, candidates=SENTENCE_CANDIDATES)
    planted = summarise_canaries(ranks, CANDIDATES, None, alpha)
    return Audit(0.0, {}, None, True, inference, extraction, planted)


def verdicts(
    size: tuple[int, int], advantage: float, outright: bool, audits: int, of_sentences: bool = False
) -> Counter:
    return Counter(
        simulated_audit(size, advantage, outright, seed, of_sentences).verdict
        for seed in range(audits)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not needed")
    parser.add_argument("--audits", type=int, default=100)
    args = parser.parse_args()

    def row(size: tuple[int, int], advantage: float, outright: bool, of_sentences: bool) -> None:
        found = verdicts(size, advantage, outright, args.audits, of_sentences)
        how = ", outright" if outright else ""
        counts = " | ".join(str(found[each]) for each in ("pass", "inconclusive", "leak"))
        print(f"| {size[0]}, {size[1]} | {advantage}{how} | {counts} |", flush=True)

    print("| Units, held out | True advantage | `pass` | `inconclusive` | `leak` |")
    for size in (DEMO, (200, 50), (48, 12)):
        for advantage, outright in ((0, False), (0.35, False), (0.5, False), (0.5, True)):
            row(size, advantage, outright, of_sentences=False)
    print("\n| Units, held out | True advantage on sentences | `pass` | `inconclusive` | `leak` |")
    for advantage in (0.1, 0.15, 0.2, 0.35, 0.5, 0.8):
        row(DEMO, advantage, outright=False, of_sentences=True)
    row(DEMO, 0.2, outright=True, of_sentences=True)


if __name__ == "__main__":
    main()
