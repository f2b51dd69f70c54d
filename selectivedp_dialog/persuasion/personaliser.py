"""Which strategies go with larger donations from which people. It is a correlation, not a cause.

A ridge regression of the donation on the strategies used, the user's traits and their products.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from selectivedp import InputError
from selectivedp.engine import Privacy
from selectivedp.files import atomic_path
from selectivedp_dialog.data.conversation import TRAITS

DONATION_CAP = 2.0
_FILE_NAME = "personaliser.safetensors"
_RIDGE = 1.0
_REPLICATES = 200


class Outcome(NamedTuple):
    """Of one privacy unit."""

    strategies: Collection[str]
    traits: Mapping[str, float]
    donation: float


class Effect(NamedTuple):
    """The difference in donation that goes with a strategy, and its 95% bootstrap interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Personaliser:
    """`weights` is (fits, strategies, 1 + traits): the fit to the data, then its replicates."""

    strategies: Sequence[str]
    weights: np.ndarray

    @classmethod
    def fit(
        cls,
        outcomes: Sequence[Outcome],
        strategies: Sequence[str],
        noise_multiplier: float,
        cap: float = DONATION_CAP,
    ) -> "Personaliser":
        """With noise, all that is read of the data is one noisy sum of its clipped products."""
        rows = np.array([_row(outcome, strategies, cap) for outcome in outcomes])
        rng = np.random.default_rng(0)
        if noise_multiplier:
            fits = _private_fits(rows, noise_multiplier, 2 + len(strategies) / 2, rng)
        else:
            samples = [rows, *(rng.choice(rows, len(rows)) for _ in range(_REPLICATES))]
            fits = [_solved(sample.T @ sample, _RIDGE) for sample in samples]
        weights = cap * np.array(fits).reshape(len(fits), 1 + len(strategies), -1)
        return cls(list(strategies), weights[:, 1:])

    @classmethod
    def load(cls, folder: Path, strategies: Sequence[str]) -> "Personaliser | None":
        """None if the folder has none."""
        path = folder / _FILE_NAME
        try:
            return cls(strategies, load_file(path)["weights"]) if path.exists() else None
        except (SafetensorError, KeyError):
            raise InputError(f"{path} is damaged") from None

    def save(self, folder: Path) -> None:
        with atomic_path(folder / _FILE_NAME) as draft:
            save_file({"weights": self.weights.copy()}, draft)

    def effects(self, traits: Mapping[str, float]) -> dict[str, Effect]:
        """For a user with these traits; one that is not given counts as 3."""
        values = self.weights @ _person(traits)
        low, high = np.quantile(values[1:], [0.025, 0.975], axis=0)
        columns = zip(self.strategies, values[0], low, high, strict=True)
        return {name: Effect(*map(float, numbers)) for name, *numbers in columns}


def _person(traits: Mapping[str, float]) -> np.ndarray:
    return np.array([1, *((traits.get(name, 3) - 3) / 2 for name in TRAITS)])


def _row(outcome: Outcome, strategies: Sequence[str], cap: float) -> np.ndarray:
    """The features, then the donation. All are scaled by constants, never by the data."""
    used = np.array([1, *((name in outcome.strategies) - 0.5 for name in strategies)])
    donation = min(max(outcome.donation, 0), cap) / cap
    return np.append(np.outer(used, _person(outcome.traits)), donation)


def _solved(products: np.ndarray, ridge: float) -> np.ndarray:
    gram = products[:-1, :-1]
    return np.linalg.solve(gram + ridge * np.eye(len(gram)), products[:-1, -1])


def _private_fits(
    rows: np.ndarray, noise_multiplier: float, clip: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """The replicates are simulated from the released sum, so they cost no more privacy."""
    privacy, width = Privacy(clip, noise_multiplier), rows.shape[1]
    total = torch.zeros(width * width, dtype=torch.float64)
    for block in torch.from_numpy(rows).split(1024):
        total += privacy.clipped((block[:, :, None] * block[:, None, :]).flatten(1)).sum(0)
    privacy.add_noise([total])
    released = total.view(width, width).numpy()
    products, deviation = (released + released.T) / 2, clip * noise_multiplier / math.sqrt(2)

    values, vectors = np.linalg.eigh(products[:-1, :-1])
    products[:-1, :-1] = (vectors * values.clip(0)) @ vectors.T
    ridge = _RIDGE + deviation * math.sqrt(width)  # about the size of the noise's eigenvalues
    fit = _solved(products, ridge)
    # A donation's share of the cap has a deviation of at most a half.
    sampling = rng.normal(0, 0.5, (_REPLICATES, width - 1)) * np.sqrt(values.clip(0)) @ vectors.T
    noise = rng.normal(0, deviation * math.sqrt(1 + fit @ fit), sampling.shape)
    shifts = np.linalg.solve(products[:-1, :-1] + ridge * np.eye(width - 1), (sampling + noise).T)
    return [fit, *(fit + shifts.T)]
