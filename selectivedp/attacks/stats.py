"""Estimates with confidence intervals, and the one-run lower bound on epsilon."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special, stats


@dataclass(frozen=True)
class Estimate:
    """A measurement and its confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


def proportion(hits: int, trials: int, alpha: float = 0.025) -> Estimate:
    """A share, with its Clopper-Pearson interval."""
    low = stats.beta.ppf(alpha, hits, trials - hits + 1) if hits else 0.0
    high = stats.beta.isf(alpha, hits + 1, trials - hits) if hits < trials else 1.0
    return Estimate(hits / trials, float(low), float(high))


def roc(positives: ArrayLike, negatives: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates of "score >= t", for every threshold from the highest down."""
    positives, negatives = np.sort(positives), np.sort(negatives)
    thresholds = np.append(np.unique(np.concatenate([positives, negatives])), np.inf)[::-1]
    false, true = (
        (len(scores) - np.searchsorted(scores, thresholds)) / len(scores)
        for scores in (negatives, positives)
    )
    return false, true


def auc(positives: ArrayLike, negatives: ArrayLike, alpha: float = 0.025) -> Estimate:
    """Area under the ROC curve, with Newcombe's score interval, which keeps a width at 0 and 1."""
    false, true = roc(positives, negatives)
    area = min(1.0, float(np.diff(false) @ (true[1:] + true[:-1]) / 2))
    m, n = np.size(positives), np.size(negatives)
    z = stats.norm.isf(alpha)

    def slack(theta: float) -> float:
        spread = 1 + ((m + n) / 2 - 1) * ((1 - theta) / (2 - theta) + theta / (1 + theta))
        return z * math.sqrt(theta * (1 - theta) * spread / (m * n)) - abs(area - theta)

    inside = min(max(area, 1e-9), 1 - 1e-9)
    low, high = (optimize.brentq(slack, inside, end) for end in (0.0, 1.0))
    return Estimate(area, min(low, area), max(high, area))


def tpr_at_fpr(
    positives: ArrayLike, negatives: ArrayLike, fpr: float, alpha: float = 0.025
) -> Estimate:
    """The best true positive rate at a false positive rate of at most `fpr`.

    The interval allows for the threshold being estimated too, so it reaches down to zero when
    there are too few negatives to resolve `fpr`.
    """
    positives = np.asarray(positives)
    count = np.size(negatives)
    ordered = np.concatenate([[np.inf], np.sort(negatives)[::-1], [-np.inf]])
    hits = int((positives > ordered[math.floor(fpr * count + 1e-9) + 1]).sum())
    # The number of negatives above the true threshold is binomial.
    fewest, most = (int(k) for k in stats.binom.ppf([alpha / 2, 1 - alpha / 2], count, fpr))
    low = proportion(int((positives > ordered[fewest]).sum()), len(positives), alpha / 2).low
    high = proportion(int((positives > ordered[most + 1]).sum()), len(positives), alpha / 2).high
    return Estimate(hits / len(positives), low, high)


def mean_by(values: np.ndarray, groups: ArrayLike) -> np.ndarray:
    """The mean of each group's values."""
    index = np.unique(groups, return_inverse=True)[1]
    return np.bincount(index, values) / np.bincount(index)


def epsilon_lower_bound(
    correct: int,
    guesses: int,
    canaries: int,
    delta: float,
    *,
    choices: int = 2,
    alpha: float = 0.05,
) -> float:
    """The largest swap epsilon that one run refutes (Steinke, Nasr and Jagielski 2023).

    Each of `canaries` units took one of `choices` values, uniformly and independently. The
    attacker guessed `guesses` of them and got `correct` right. An (epsilon, delta) mechanism
    yields a bound above epsilon with probability at most `alpha`. With more than two choices a
    guess is right with probability at most e^epsilon / (e^epsilon + choices - 1).
    """
    shortfall = np.arange(correct + 1)

    def margin(epsilon: float) -> float:
        chance = special.expit(epsilon - math.log(choices - 1))
        tails = stats.binom.sf(correct - shortfall - 1, guesses, chance)
        slope = ((tails[1:] - tails[0]) / shortfall[1:]).max(initial=0.0)
        return alpha - tails[0] - choices * canaries * delta * slope

    return float(optimize.brentq(margin, 0.0, 100.0)) if margin(0.0) > 0 else 0.0


def one_run_epsilon(margins: ArrayLike, delta: float, alpha: float = 0.05) -> float:
    """Compute a lower bound on epsilon from an attack on one training run.

    Each canary must have taken one of two values by a fair coin flip. The attacker guesses the
    values of all of them, and of the 30%, 10% and 3% that it is surest of. The best of those four
    bounds is returned (Steinke, Nasr and Jagielski 2023).

    Guarantee: if training is (epsilon, `delta`) differentially private for replacing one canary's
    value, the result exceeds epsilon with probability at most `alpha`.

    Args:
        margins: For each canary, the attacker's score for the value that was trained on, minus
            its score for the other.
        delta: The delta of the guarantee that is tested.
        alpha: The probability with which the bound may be wrong.

    Examples:
        An attacker who is right about all of 100 canaries, and one who is right about half:

        >>> round(one_run_epsilon([1.0] * 100, delta=1e-6), 1)
        3.1
        >>> one_run_epsilon([1.0, -1.0] * 50, delta=1e-6)
        0.0
    """
    margins = np.asarray(margins)
    # Ties keep their order, so that which guesses are made does not depend on the coins.
    surest = margins[np.argsort(-np.abs(margins), kind="stable")]
    counts = {math.ceil(len(margins) * share) for share in (1, 0.3, 0.1, 0.03)}
    return max(
        epsilon_lower_bound(
            int((surest[:count] > 0).sum()), count, len(margins), delta, alpha=alpha / len(counts)
        )
        for count in counts
    )
