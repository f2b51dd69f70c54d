"""One user's ratings, and the rules that follow from them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from selectivedp import InputError
from selectivedp.versioned import read_json, write_json
from selectivedp_dialog.style.rankboost import Rule, boost, score

FORMAT_VERSION = 1
_RECENT = 50  # of a group's earlier ratings, that each is paired with


class Rated(NamedTuple):
    """Only ratings of one `group`, such as wordings of the same content, are compared."""

    features: Mapping[str, float]
    rating: float
    group: str = ""


def preferences(ratings: Sequence[Rated]) -> list[tuple[int, int]]:
    """Pairs of indices, of which the first was rated higher."""
    groups: dict[str, list[int]] = {}
    pairs = []
    for index, (_, rating, group) in enumerate(ratings):
        for other in groups.setdefault(group, [])[-_RECENT:]:
            if rating != ratings[other].rating:
                pairs.append((index, other) if rating > ratings[other].rating else (other, index))
        groups[group].append(index)
    return pairs


class UserStyle:
    """It has no noise: it is the user's own, holds no text, and is never part of a saved bot."""

    def __init__(self, ratings: Sequence[Rated] = ()) -> None:
        self.ratings = list(ratings)

    def add(self, rated: Rated) -> None:
        self.ratings.append(rated)
        vars(self).pop("rules", None)

    @cached_property
    def rules(self) -> list[Rule]:
        return boost([each.features for each in self.ratings], preferences(self.ratings))

    def score(self, features: Mapping[str, float]) -> float:
        return score(self.rules, features)

    def save(self, path: Path) -> None:
        write_json(path, FORMAT_VERSION, {"ratings": [each._asdict() for each in self.ratings]})

    @classmethod
    def load(cls, path: Path) -> "UserStyle":
        try:
            return cls([Rated(**each) for each in read_json(path, FORMAT_VERSION)["ratings"]])
        except (KeyError, TypeError):
            raise InputError(f"{path} holds no user's style") from None
