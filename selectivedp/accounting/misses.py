"""How often the detector misses, as the accountant needs to know it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from selectivedp.accounting.detector_score import DetectorScore
from selectivedp.accounting.limits import is_number
from selectivedp.errors import InputError

if TYPE_CHECKING:
    from selectivedp.records.record import Unit

ASSUMED_TOKEN_RATE = 0.01  # what light noise rests on when nothing was measured


@dataclass(frozen=True)
class MissRate:
    """Upper bounds on how often a detector misses a secret.

    `missed_amplified` and `light_noise` rest on them. Build one with `measured` or `stated`.

    Attributes:
        token_rate: The tokens of missed secrets, over all tokens.
        mention_rate: The missed mentions of secrets, over all mentions.
        max_mentions: `missed_amplified` covers units with up to this many mentions, found or not.
        confidence: The level of the bounds; None for a rate that the user stated.
        sample_units: The number of units in the labelled sample; None for a stated rate.
        detector: The name of the detector that was measured; None for a stated rate.

    Examples:
        >>> rate = MissRate(token_rate=0.01, mention_rate=0.01, max_mentions=4)
        >>> round(rate.unit_chance, 4)
        0.0394
    """

    token_rate: float
    mention_rate: float
    max_mentions: int
    confidence: float | None = None
    sample_units: int | None = None
    detector: str | None = None

    def __post_init__(self) -> None:
        _check_rate(self.token_rate)
        _check_rate(self.mention_rate)
        if not (is_number(self.max_mentions) and self.max_mentions >= 1):
            raise InputError(f"mentions per unit must be at least 1, not {self.max_mentions!r}")

    @classmethod
    def measured(cls, score: DetectorScore, units: Iterable["Unit"]) -> "MissRate":
        """Take the bounds from a measurement on a labelled sample.

        Args:
            score: What `measure_detector` returned.
            units: The training units, with their detected spans. Only the spans' number is read.
        """
        return cls(
            token_rate=score.token_miss_bound,
            mention_rate=score.mention_miss_bound,
            max_mentions=max(score.max_mentions, _max_mentions(units, score.mention_miss_bound)),
            confidence=score.confidence,
            sample_units=score.units,
            detector=score.detector,
        )

    @classmethod
    def stated(cls, rate: float, units: Iterable["Unit"]) -> "MissRate":
        """Take the bounds from the user's word.

        Args:
            rate: The share of mentions that are missed. Secrets are only part of a text, so the
                same number serves as a cautious token rate.
            units: The training units, with their detected spans. Only the spans' number is read.
        """
        _check_rate(rate)
        return cls(float(rate), float(rate), _max_mentions(units, rate))

    @property
    def unit_chance(self) -> float:
        """The chance that a unit holds a miss, if mentions are missed independently."""
        if self.mention_rate == 1:
            return 1.0
        return -math.expm1(self.max_mentions * math.log1p(-self.mention_rate))


def _check_rate(rate: float) -> None:
    if not (is_number(rate) and 0 < rate <= 1):
        raise InputError(f"a miss rate must be above 0 and at most 1, not {rate!r}")


def _max_mentions(units: Iterable["Unit"], rate: float) -> int:
    """A bound on the mentions in the unit with most spans, allowing for those that were missed.

    It reads only the number of spans, which is public, and rounds up to a power of two. It is
    too low only if the unit showed fewer spans than 99% of units with more mentions would.
    """
    from scipy.special import betainc

    found = max((sum(len(record.spans) for record in unit) for unit in units), default=0)
    bound = 1 << max(found - 1, 0).bit_length()
    # The chance that at most `found` of `bound + 1` mentions are detected.
    while rate < 1 and betainc(bound + 1 - found, found + 1, rate) > 0.01:
        bound *= 2
    return bound
