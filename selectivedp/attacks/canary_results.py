"""What the canaries' ranks show, by kind of canary."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from selectivedp.accounting import Guarantee
from selectivedp.attacks.advantage import TOLERATED_FOR_SENTENCES
from selectivedp.attacks.exposure import CHANCE_BITS, Exposure, advantage, epsilon_from_ranks
from selectivedp.attacks.stats import Estimate

_USUAL_DELTA = 1e-6


@dataclass(frozen=True)
class CanaryGroup:
    """Canaries of one kind. `bits` and `shapes` have an entry for each."""

    detected: bool
    copies: int
    mean_bits: float
    bits: list[float]
    shapes: list[str]
    advantage: Estimate


@dataclass(frozen=True)
class Sentences:
    """The ordinary sentences, which were planted once each. `bits` has an entry for each.

    Attributes:
        auc: How often a planted sentence beats one that was not planted.
        tolerated: An advantage up to this is no leak, even if the audit's threshold is lower.
        guaranteed_epsilon: The guarantee's `missed`, which alone could cover them. If it is None,
            their protection is measured and not proved.
    """

    auc: float
    mean_bits: float
    bits: list[float]
    advantage: Estimate
    tolerated: float
    guaranteed_epsilon: float | None


@dataclass(frozen=True)
class EpsilonBound:
    """A lower bound on the figure of privacy.json that `figure` names.

    `most_provable` is what the bound would be if every canary had come first.
    """

    figure: str
    canaries: int
    lower_bound: float
    most_provable: float
    claimed: float | None


@dataclass(frozen=True)
class Canaries:
    chance_bits: float
    ceiling_bits: float
    groups: list[CanaryGroup]
    epsilon: list[EpsilonBound]
    sentences: Sentences | None = None


def summarise_canaries(
    exposures: Sequence[Exposure], candidates: int, privacy: Guarantee | None, alpha: float
) -> Canaries:
    """Group canaries that were ranked among `candidates` values, and test `privacy` with them.

    Each low end and each bound on epsilon is too high with probability at most `alpha`.
    """
    kinds = defaultdict(list)
    ordinary = []
    for each in exposures:
        if each.canary.is_ordinary:
            ordinary.append(each)
        else:
            kinds[not each.canary.detected, each.canary.copies].append(each)
    groups, bounds = [], []
    for (missed, copies), group in sorted(kinds.items()):
        bits = [each.bits for each in group]
        shapes = [each.canary.shape for each in group]
        groups.append(
            CanaryGroup(not missed, copies, fmean(bits), bits, shapes, advantage(group, alpha))
        )
        if copies == 1:  # epsilon says nothing directly of a secret in several units
            figure = "missed" if missed else "detected_swap"
            bounds.append(_epsilon_bound(figure, group, candidates, privacy, alpha))
    sentences = _sentences(ordinary, privacy, alpha) if ordinary else None
    return Canaries(CHANCE_BITS, math.log2(candidates), groups, bounds, sentences)


def _sentences(group: list[Exposure], privacy: Guarantee | None, alpha: float) -> Sentences:
    """They bound no epsilon, since that needs independent guesses and they share their decoys."""
    bits = [each.bits for each in group]
    return Sentences(
        auc=fmean(each.share_beaten for each in group),
        mean_bits=fmean(bits),
        bits=bits,
        advantage=advantage(group, alpha, shared_decoys=True),
        tolerated=TOLERATED_FOR_SENTENCES,
        guaranteed_epsilon=privacy.epsilon.missed if privacy else None,
    )


def _epsilon_bound(
    figure: str, group: list[Exposure], candidates: int, privacy: Guarantee | None, alpha: float
) -> EpsilonBound:
    delta = privacy.delta if privacy else _USUAL_DELTA
    all_first = [replace(each, streak=candidates - 1) for each in group]
    return EpsilonBound(
        figure,
        canaries=len(group),
        lower_bound=epsilon_from_ranks(group, delta, alpha),
        most_provable=epsilon_from_ranks(all_first, delta, alpha),
        claimed=getattr(privacy.epsilon, figure) if privacy else None,
    )
