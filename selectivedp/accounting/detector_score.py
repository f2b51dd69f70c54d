"""How a detector did on a labelled sample."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LabelScore:
    """Mentions of one kind of secret, and those of which a letter or digit stayed visible."""

    mentions: int
    missed: int

    @property
    def recall(self) -> float:
        return 1 - self.missed / self.mentions


@dataclass(frozen=True)
class DetectorScore:
    """A detector's results on a labelled sample. They are not protected by any guarantee.

    over_masking: the share of letters and digits outside secrets that were hidden.
    token_miss_rate: tokens of missed secrets, wholly counted, over all tokens.
    token_miss_bound, mention_miss_bound: upper bounds, each at `confidence`, for text like the
        sample's. They treat units as independent, and nothing within a unit.
    max_mentions: the most labelled mentions in one unit.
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
        return sum(label.mentions for label in self.labels.values())

    @property
    def missed(self) -> int:
        return sum(label.missed for label in self.labels.values())

    @property
    def mention_miss_rate(self) -> float:
        return self.missed / self.mentions

    def to_dict(self) -> dict[str, Any]:
        """Plain data, with the totals and each label's recall."""
        totals = {name: getattr(self, name) for name in _TOTALS}
        labels = {name: {**vars(s), "recall": s.recall} for name, s in self.labels.items()}
        return {**vars(self), **totals, "labels": labels}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "DetectorScore":
        stored = {name: value for name, value in data.items() if name not in _TOTALS}
        labels = {
            n: LabelScore(s["mentions"], s["missed"]) for n, s in stored.pop("labels").items()
        }
        return cls(labels=labels, **stored)


_TOTALS = ("mentions", "missed", "mention_miss_rate")
