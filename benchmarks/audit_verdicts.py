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
CANDIDATES = 32


class SimulatedModel:
    """Scores each value with standard normal noise, and the `leaked` ones higher.

    Either every leaked secret is raised a little, or a share of them is memorised outright. Both
    give exactly the advantage asked for.
    """

    def __init__(self, leaked: list[str], advantage: float, outright: bool, seed: int) -> None:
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


@functools.cache
def secrets(units: int, held_out: int) -> tuple[list, list]:
    """The targets in simulated chats, and the canaries that training would plant."""
    records, rng = load_records(support_chats(units + held_out)), random.Random(0)
    sides = zip((records[:units], records[units:]), sample_sizes(units, held_out), strict=True)
    passages = (sample_passages(side, size, rng).with_secrets for side, size in sides)
    return choose_targets(*passages, DECOYS, rng), plant_canaries([()] * units, seed=0)[1]


def simulated_audit(size: tuple[int, int], advantage: float, outright: bool, seed: int) -> Audit:
    """The data's own secrets leak and the canaries do not, so that one attack alone can tell."""
    targets, canaries = secrets(*size)
    leaked = [target.value for target in targets if target.member]
    model = SimulatedModel(leaked, advantage, outright, seed)
    alpha = alpha_of_each_test(canaries)
    inference, extraction = attack_secrets(model, None, targets, alpha=alpha)
    ranks = rank_canaries(model, canaries, candidates=CANDIDATES, stop_early=False)
    planted = summarise_canaries(ranks, CANDIDATES, None, alpha)
    return Audit(0.0, {}, None, True, inference, extraction, planted)


def verdicts(size: tuple[int, int], advantage: float, outright: bool, audits: int) -> Counter:
    return Counter(
        simulated_audit(size, advantage, outright, seed).verdict for seed in range(audits)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not needed")
    parser.add_argument("--audits", type=int, default=100)
    args = parser.parse_args()
    print("| Units, held out | True advantage | `pass` | `inconclusive` | `leak` |")
    for size in (DEMO, (200, 50), (48, 12)):
        for advantage, outright in ((0, False), (0.35, False), (0.5, False), (0.5, True)):
            found = verdicts(size, advantage, outright, args.audits)
            how = ", outright" if outright else ""
            counts = " | ".join(str(found[each]) for each in ("pass", "inconclusive", "leak"))
            print(f"| {size[0]}, {size[1]} | {advantage}{how} | {counts} |", flush=True)


if __name__ == "__main__":
    main()
