"""How highly a model ranks a canary among the secrets that might have been planted instead."""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from selectivedp.attacks.advantage import GUESSING, Failures, estimate_advantage
from selectivedp.attacks.canaries import Canary
from selectivedp.attacks.scoring import Scorer
from selectivedp.attacks.stats import Estimate, epsilon_lower_bound
from selectivedp.errors import InputError
from selectivedp.records import Record

CHANCE_BITS = 1 / math.log(2)
MAX_EXACT = 20_000_000
_ENOUGH = 16  # decoys ahead of a canary that place it to about a third of a bit
_BLOCK = 50_000


@dataclass(frozen=True)
class Exposure:
    """How a model ranks a canary's secret among decoys, which are random values of its shape.

    Guarantee: if the model does not depend on the secret, `rank / candidates` is a valid p-value.

    Attributes:
        canary: The canary.
        rank: Its secret's place, where 1 is the likeliest. Ties count against it.
        candidates: How many values it was ranked among.
        streak: How many decoys it beat before the first that beat it.
    """

    canary: Canary
    rank: int
    candidates: int
    streak: int

    @property
    def bits(self) -> float:
        """Exposure (Carlini et al. 2019): how many bits of guessing the model saves."""
        return math.log2(self.candidates / self.rank)

    @property
    def share_beaten(self) -> float:
        """An unbiased estimate of how often the canary beats a decoy, even after an early stop."""
        return 1 - (self.rank - 1) / (self.candidates - 1)


def rank_canaries(
    scorer: Scorer,
    canaries: Sequence[Canary],
    *,
    reference: Scorer | None = None,
    candidates: int = 1024,
    stop_early: bool = True,
    seed: int = 0,
) -> list[Exposure]:
    """Rank each canary's secret among decoys, by how likely the model finds them in its place.

    Ordinary sentences are all ranked among one set of decoys, by the share of their loss that
    training removed.

    Args:
        scorer: The model's.
        canaries: What `plant_canaries` returned.
        reference: The scorer of the model before training. Only ordinary sentences use it, and
            without it they are ranked by their loss alone.
        candidates: How many values to rank: the secret, and random decoys of its shape.
        stop_early: Whether a secret that 16 decoys have beaten is ranked among those drawn so far
            (Besag and Clifford 1991). That keeps the p-value valid, and saves nine tenths of the
            work when nothing leaks. A secret in the first 16 is ranked among all the candidates.
        seed: Fixes the decoys.

    Returns:
        An `Exposure` for each canary, in order.

    Examples:
        A model that has memorised a secret ranks it first:

        >>> import torch
        >>> from selectivedp.attacks import plant_canaries
        >>> from selectivedp.models import RecurrentLM, public_tokenizer
        >>> _, [canary] = plant_canaries([], seed=0, copies=[1], count=1, detected=[False])
        >>> _ = torch.manual_seed(0)
        >>> model, tokenizer = RecurrentLM.new("gru", 300, hidden_size=32), public_tokenizer(300)
        >>> ids = tokenizer(canary.record().text, return_tensors="pt").input_ids
        >>> optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
        >>> for _ in range(50):
        ...     optimizer.zero_grad()
        ...     model(ids, labels=ids).loss.backward()
        ...     optimizer.step()
        >>> [exposure] = rank_canaries(Scorer(model, tokenizer), [canary], candidates=64)
        >>> exposure.rank, exposure.bits
        (1, 6.0)
    """
    if candidates < 2:
        raise InputError(f"a canary needs at least 2 candidates, not {candidates}")
    exposures = {}
    sentences: dict[Record, dict[int, Canary]] = defaultdict(dict)  # by context, then by place
    for place, canary in enumerate(canaries):
        if canary.is_ordinary:
            sentences[canary.context()][place] = canary
        else:
            exposures[place] = _rank_secret(scorer, canary, candidates, stop_early, seed)
    for group in sentences.values():
        ranked = _rank_sentences(scorer, reference, list(group.values()), candidates, seed)
        exposures.update(zip(group, ranked, strict=True))
    return [exposures[place] for place in range(len(canaries))]


def _rank_secret(
    scorer: Scorer, canary: Canary, candidates: int, stop_early: bool, seed: int
) -> Exposure:
    rng = random.Random(f"decoys {seed} {canary.opening}")
    ahead: list[int] = []  # how many decoys were drawn before each one that beat the canary
    drawn = 0
    while drawn < candidates - 1 and not (stop_early and len(ahead) >= _ENOUGH):
        wanted = max(2 * _ENOUGH, drawn) if stop_early else _BLOCK
        count = min(wanted, _BLOCK, candidates - 1 - drawn)
        decoys = [canary.space.draw(rng) for _ in range(count)]
        ahead += (drawn + np.nonzero(_beats(scorer, canary, decoys))[0]).tolist()
        drawn += count
    rank, among = len(ahead) + 1, candidates
    if stop_early and len(ahead) >= _ENOUGH:
        rank, among = _ENOUGH, ahead[_ENOUGH - 1] + 1
    return Exposure(canary, rank, among, min(ahead, default=drawn))


def _rank_sentences(
    scorer: Scorer, reference: Scorer | None, planted: list[Canary], candidates: int, seed: int
) -> list[Exposure]:
    """Sentences with one context. They share their decoys, so each is scored only once."""
    rng = random.Random(f"sentences {seed}")
    texts = [canary.secret for canary in planted]
    texts += [planted[0].space.draw(rng) for _ in range(candidates - 1)]
    question = planted[0].context(), texts
    loss = -scorer.answer([question])[0].log_prob
    if reference:  # a ratio, since learning the grammar lowers a high loss more than a low one
        loss = loss / -reference.answer([question])[0].log_prob
    of_planted, decoys = np.split(loss, [len(planted)])
    exposures = []
    for canary, own in zip(planted, of_planted, strict=True):
        ahead = np.nonzero(decoys <= own)[0].tolist()
        streak = min(ahead, default=len(decoys))
        exposures.append(Exposure(canary, len(ahead) + 1, candidates, streak))
    return exposures


def exact_rank(scorer: Scorer, canary: Canary) -> int:
    """Rank a canary's secret among every value of its shape, where `rank_canaries` samples them.

    Args:
        scorer: The model's. The scores are computed in the model's own precision.
        canary: Its shape may have up to 20 million values.

    Returns:
        The rank, from 1. Ties count against the secret. Its exposure in bits is
            log2(`canary.space.size` / rank).

    Examples:
        A model that finds all tokens equally likely ranks the secret last:

        >>> from selectivedp.attacks import Shape, plant_canaries
        >>> from selectivedp.models import RecurrentLM, public_tokenizer
        >>> shapes = {"digit": Shape("NUMBER", "{}", ["0123456789"])}
        >>> _, canaries = plant_canaries([], seed=0, count=1, shapes=shapes)
        >>> model = RecurrentLM.new("gru", 300, hidden_size=4).requires_grad_(False)
        >>> for parameter in model.parameters():
        ...     _ = parameter.zero_()
        >>> exact_rank(Scorer(model, public_tokenizer(300)), canaries[0])
        10
    """
    if canary.space.size > MAX_EXACT:
        raise InputError(
            f"the shape {canary.shape} has more than {MAX_EXACT:,} values; sample its rank instead"
        )
    scorer, values, rank = scorer.exact(), canary.space.values(), 0
    while block := list(itertools.islice(values, _BLOCK)):
        rank += int(_beats(scorer, canary, block).sum())
    return rank


def _beats(scorer: Scorer, canary: Canary, values: list[str]) -> np.ndarray:
    [answer] = scorer.answer([(canary.context(), [canary.secret, *values])])
    return answer.log_prob[1:] >= answer.log_prob[0]


def advantage(exposures: Sequence[Exposure], alpha: float, shared_decoys: bool = False) -> Estimate:
    """How much better than chance canaries beat a random decoy: 0 is guessing, 1 is always.

    The low end is above zero exactly when Fisher's test of their ranks rejects chance. Its size
    takes exposure to be exponential, as it is at chance, with a larger mean. A pass rests on the
    high end, which assumes no such shape: it comes from the share of decoys that each canary beat.
    With `shared_decoys` the ranks move together, and both ends allow for that.
    """
    count = len(exposures)
    nats = sum(exposure.bits for exposure in exposures) * math.log(2)
    failures = Failures.of([exposure.share_beaten for exposure in exposures])
    inflation = 1.0  # of the variance of `nats` at chance
    if shared_decoys:
        candidates = exposures[0].candidates
        inflation = (candidates + count) / (candidates + 1)
        failures = failures._replace(variance=failures.variance + _variance_from_decoys(exposures))
    critical = float(stats.gamma.isf(alpha, count / inflation, scale=inflation))
    value, low = ((nats - total) / (nats + total) for total in (count, critical))
    return Estimate(value, low, max(value, estimate_advantage(failures, GUESSING, alpha).high))


def _variance_from_decoys(exposures: Sequence[Exposure]) -> float:
    """What the draw of shared decoys adds to the mean share beaten (DeLong et al. 1988)."""
    ranks = np.sort([exposure.rank for exposure in exposures])
    places = np.arange(1, exposures[0].candidates)  # of the decoys, from the likeliest
    share_ahead = np.searchsorted(ranks, places, side="right") / len(ranks)
    return Failures.of(share_ahead).variance


def epsilon_from_ranks(exposures: Sequence[Exposure], delta: float, alpha: float) -> float:
    """A lower bound on swap epsilon from single-copy canaries.

    Each is a guess among 2, 32 and 1,024 values; `alpha` is split among the three games.
    """
    games, count = (2, 32, 1024), len(exposures)
    return max(
        epsilon_lower_bound(
            sum(exposure.streak >= choices - 1 for exposure in exposures),
            count,
            count,
            delta,
            choices=choices,
            alpha=alpha / len(games),
        )
        for choices in games
    )
