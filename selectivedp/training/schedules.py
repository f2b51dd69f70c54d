"""Default batch sizes, epochs and learning rates. They depend on public facts only."""

import math
from collections.abc import Callable
from typing import NamedTuple

from selectivedp.models import ModelFacts


class Defaults(NamedTuple):
    """`learning_rate` is a function of the number of steps."""

    batch_size: float
    num_train_epochs: float
    learning_rate: Callable[[int], float]
    train_embeddings: bool
    pretrained_share: float = 0.0
    teachers_epoch_share: float = 1.0


class _Noised(NamedTuple):
    """Under noise each weight drifts by about rate x sqrt(steps), so that is what is fixed."""

    batch_in_roots: int  # square roots of the number of units
    epochs: int
    drift: float


_TRANSFORMER_FIRST = _Noised(batch_in_roots=4, epochs=4, drift=0.01)
_TRANSFORMER_LATER = _Noised(batch_in_roots=4, epochs=2, drift=0.007)
_LAST_LAYER = _Noised(batch_in_roots=4, epochs=10, drift=1.3)
_RECURRENT_FIRST = _Noised(batch_in_roots=2, epochs=8, drift=0.4)
_RECURRENT_LATER = _Noised(batch_in_roots=3, epochs=4, drift=0.05)

_FULL_DRIFT = 3000  # units x epsilon, below which there is less signal to follow
_ENOUGH_FOR_ALL_LAYERS = 30_000  # units x epsilon
_FEWEST_STEPS = 16  # that a noised rate counts


def noise_free_defaults(model: ModelFacts, units: int, sees_replacements: bool) -> Defaults:
    """For a phase without noise."""
    classifies = model.task == "classification"
    batch_size = max(32 if classifies else 8, math.sqrt(units) / 4)
    if model.recurrent:
        return Defaults(batch_size, 6, lambda steps: 1e-2, train_embeddings=True)
    rate = model.rate_scale * (2e-4 if classifies else 3e-4)
    writes_replacements = sees_replacements and not classifies
    return Defaults(
        batch_size,
        num_train_epochs=2,
        learning_rate=lambda steps: rate,
        # What is trainable beside an adapter was chosen by the user.
        train_embeddings=model.adapted or not model.pretrained,
        pretrained_share=0.25 if writes_replacements else 0.0,
        # A second reading doubles what a teacher memorises, and some of that reaches the model.
        teachers_epoch_share=1.0 if classifies else 0.5,
    )


def suits_last_layer_alone(model: ModelFacts, units: int, epsilon: float) -> bool:
    """Whether a classifier has too few units to learn anything through noise on every weight."""
    return model.has_new_classes and not model.adapted and units * epsilon < _ENOUGH_FOR_ALL_LAYERS


def noised_defaults(
    model: ModelFacts, units: int, epsilon: float, is_first: bool, last_layer_alone: bool
) -> Defaults:
    """For a noised phase. One that is not the first has an earlier one's learning to keep."""
    if last_layer_alone:
        usual, model = _LAST_LAYER, model._replace(rate_scale=1.0)
    elif model.recurrent:
        usual = _RECURRENT_FIRST if is_first else _RECURRENT_LATER
    else:
        usual = _TRANSFORMER_FIRST if is_first else _TRANSFORMER_LATER
    signal = min(1.0, math.sqrt(units * epsilon / _FULL_DRIFT))
    drift = usual.drift * (model.rate_scale * signal)
    return Defaults(
        batch_size=usual.batch_in_roots * math.sqrt(units),
        num_train_epochs=usual.epochs,
        learning_rate=lambda steps: drift / math.sqrt(max(steps, _FEWEST_STEPS)),
        train_embeddings=model.adapted or model.recurrent,
    )
