"""How a detector did on a labelled sample."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LabelScore:
    """How a detector did on one kind of secret.

    Attributes:
        mentions: How many secrets of this kind the sample marks.
        missed: How many of those had a letter or digit left visible.
    """

    mentions: int
    missed: int

    @property
    def recall(self) -> float:
        """The share of mentions that were hidden whole."""
        return 1 - self.missed / self.mentions


@dataclass(frozen=True)
class DetectorScore:
    """A detector's results on a labelled sample, as `measure_detector` returns them.

    No guarantee protects these figures. The two bounds hold for text like the sample's. They treat
    units as independent, and assume nothing about the mentions within a unit.

    Attributes:
        detector: The detector's name.
        units: The number of privacy units in the sample.
        labels: The results for each kind of secret, by its label in the sample.
        over_masking: The share of letters and digits outside secrets that were hidden.
        token_miss_rate: The tokens of missed secrets, over all tokens. A secret that is partly
            missed counts whole.
        token_miss_bound: An upper confidence bound on `token_miss_rate`.
        mention_miss_bound: An upper confidence bound on `mention_miss_rate`.
        confidence: The level of each bound.
        max_mentions: The most labelled mentions in one unit.
    """

    detector: str
    units: int
    labels: Mapping[str, LabelScore]
    over_masking: float
    token_miss_rate: float
    token_miss_bound: float
    mention_miss_bound: float
    confidence: float
    max_mentions: int

    @property
    def mentions(self) -> int:
        """How many secrets the sample marks."""
        return sum(label.mentions for label in self.labels.values())

    @property
    def missed(self) -> int:
        """How many of the marked secrets had a letter or digit left visible."""
        return sum(label.missed for label in self.labels.values())

    @property
    def mention_miss_rate(self) -> float:
        """The share of the marked secrets that were missed."""
        return self.missed / self.mentions

    def to_dict(self) -> dict[str, Any]:
        """Plain data, with the totals and each label's recall."""
        totals = {name: getattr(self, name) for name in _TOTALS}
        labels = {name: {**vars(s), "recall": s.recall} for name, s in self.labels.items()}
        return {**vars(self), **totals, "labels": labels}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "DetectorScore":
        """Read the output of `to_dict`."""
        stored = {name: value for name, value in data.items() if name not in _TOTALS}
        labels = {
            n: LabelScore(s["mentions"], s["missed"]) for n, s in stored.pop("labels").items()
        }
        return cls(labels=labels, **stored)


_TOTALS = ("mentions", "missed", "mention_miss_rate")
