"""How well a model does on text that it was not trained on. It is outside the guarantee."""

import math
from collections.abc import Sequence

from selectivedp.encoding import BaseEncoder, ClassEncoder, Encoder, Ranges
from selectivedp.engine import Engine, Score
from selectivedp.progress import Update
from selectivedp.records import Record, Unit
from selectivedp.views import Encoded

_UNITS_AT_A_TIME = 256


def measure(
    engine: Engine, encoder: BaseEncoder, units: Sequence[Unit], by_kind: bool, on_unit: Update
) -> dict[str, float]:
    """A classifier's `accuracy`, or else `perplexity` per token, end-of-text tokens included.

    `by_kind` adds the perplexity of the tokens that touch a span, and of the rest.
    """
    whole = _score(engine, Encoded(units, encoder), on_unit)
    if isinstance(encoder, ClassEncoder):
        return {"accuracy": whole.correct / whole.targets}
    sums = {"perplexity": whole[:2]}
    if by_kind and isinstance(encoder, Encoder):
        secret = _score(engine, Encoded(units, encoder.scoring(_secrets)), lambda done, total: None)
        sums["public_perplexity"] = whole.loss - secret.loss, whole.targets - secret.targets
        sums["secret_perplexity"] = secret[:2]
    return {name: _exp(loss / count) for name, (loss, count) in sums.items() if count}


def _score(engine: Engine, view: Encoded, on_unit: Update) -> Score:
    scores, count = [], len(view.units)
    for start in range(0, count, _UNITS_AT_A_TIME):
        indices = range(start, min(start + _UNITS_AT_A_TIME, count))
        units = view.batch(engine.processes.share(indices))
        scores.append(engine.score([example for unit in units for example in unit]))
        on_unit(indices.stop, count)
    return Score(*map(sum, zip(*scores, strict=True)))


def _secrets(record: Record) -> Ranges:
    return [(start, end) for start, end, _ in record.spans]


def _exp(loss: float) -> float:
    return math.inf if loss > 700 else math.exp(loss)


def quality_text(name: str, value: float) -> str:
    """One of `measure`'s figures, as it is shown."""
    return format(value, ".1%" if name == "accuracy" else ".2f")
