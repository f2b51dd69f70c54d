"""Each method as a list of phases. The plan depends on the number of units, never on their text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from selectivedp.accounting import (
    Mechanism,
    MissRate,
    Sees,
    calibrate_missed,
    calibrate_noise,
    light_noise,
)
from selectivedp.errors import InputError
from selectivedp.report.wording import LIGHT_NOISE, SUBSET
from selectivedp.training.options import PER_PHASE, Options

CRT_PUBLIC, CRT_PRIVATE = "crt-public", "crt-private"
_CRT_ROUNDS = 2


@dataclass(frozen=True)
class Phase:
    """What the ledger will hold for a phase, and the settings that the guarantee ignores."""

    mechanism: Mechanism
    batch_size: int
    learning_rate: float
    train_embeddings: bool = True


class _Kind(NamedTuple):
    name: str
    sees: Sees
    noised: bool


_DPSGD = _Kind("dpsgd", "original", noised=True)
_FIRST = {
    "screened": _Kind("screened", "screened", noised=False),
    "subset": _Kind(SUBSET, "screened", noised=False),
    "plain": _Kind("plain", "redacted", noised=False),
    "light-noise": _Kind(LIGHT_NOISE, "redacted", noised=True),
    "targeted": _Kind("noised", "redacted", noised=True),
}


def plan_phases(
    options: Options,
    units: int,
    delta: float,
    *,
    subset_units: int = 0,
    rate_scale: float = 1.0,
    earlier: Sequence[Mechanism] = (),
    miss_rate: MissRate | None = None,
) -> list[Phase]:
    """The phases of a run, with noise calibrated to their steps. `earlier` is the ledger so far."""
    kinds = _kinds(options)
    rounds = _CRT_ROUNDS if options.method == "crt" else 1
    phases: list[Phase] = []
    # Last first: a target for missed secrets needs the noise of the phases that follow.
    for index, kind in reversed(list(enumerate(kinds))):
        count = subset_units if kind.name == SUBSET else units
        follows = index > 0 and kind is _DPSGD
        settings = _defaults(kind, count, follows) | _chosen(options, index, len(kinds))
        batch = min(round(settings["batch_size"]), count)
        steps = math.ceil(settings["num_train_epochs"] * count / batch / rounds)
        planned = Mechanism(
            kind.name, kind.sees, batch / count, 0.0, min(steps, options.max_steps or steps)
        )
        if kind.noised:
            others = [*earlier, *(phase.mechanism for phase in phases)]
            whole = replace(planned, steps=planned.steps * rounds)
            noise = _noise(whole, options, delta, others, miss_rate)
            planned = replace(planned, noise_multiplier=noise)
        asked = options.train_embeddings
        embeddings = not kind.noised if asked is None else asked
        default_rate = rate_scale * _rate(kind, count * options.epsilon, steps * rounds, index > 0)
        phases.insert(
            0, Phase(planned, batch, settings.get("learning_rate", default_rate), embeddings)
        )
    return phases * rounds


def _kinds(options: Options) -> list[_Kind]:
    first = _FIRST["targeted" if options.missed_target else options.first_phase or "screened"]
    return {
        "jft": [first, _DPSGD],
        "crt": [_Kind(CRT_PUBLIC, "screened", False), _Kind(CRT_PRIVATE, "redacted", True)],
        "redacted": [first],
        "dpsgd": [_DPSGD],
        "none": [_Kind("plain", "original", noised=False)],
    }[options.method]


def _defaults(kind: _Kind, units: int, follows: bool) -> dict[str, float]:
    """Noise calls for large batches, whose share of the units can fall as their number grows."""
    if kind.noised:
        return {"batch_size": 4 * math.sqrt(units), "num_train_epochs": 2 if follows else 4}
    return {"batch_size": max(8, math.sqrt(units) / 4), "num_train_epochs": 2}


def _rate(kind: _Kind, signal: float, steps: int, follows: bool) -> float:
    """Under noise each weight drifts by about rate x sqrt(steps), so that is what is fixed.

    The drift is smaller with little `signal` (units x epsilon), or with a first phase to keep.
    """
    if not kind.noised:
        return 2e-4
    drift = (0.006 if follows else 0.02) * min(1.0, math.sqrt(signal / 3000))
    return drift / math.sqrt(max(steps, 16))


def _chosen(options: Options, index: int, count: int) -> dict[str, float]:
    chosen = {}
    for name in PER_PHASE:
        value = getattr(options, name)
        if isinstance(value, list | tuple):
            if len(value) != count:
                raise InputError(f"{name} has {len(value)} values, but the run has {count} phases")
            chosen[name] = value[index]
        elif value is not None:
            chosen[name] = value
    return chosen


def _noise(
    planned: Mechanism,
    options: Options,
    delta: float,
    others: Sequence[Mechanism],
    miss_rate: MissRate | None,
) -> float:
    if planned.name == LIGHT_NOISE:
        return light_noise(planned.sample_rate, planned.steps, delta, miss_rate)
    if planned.sees == "original" or options.missed_target is None:
        return calibrate_noise(options.epsilon, delta, planned.sample_rate, planned.steps)
    # Until the miss rate is known, the plan is only being checked.
    amplified = options.missed_amplified_epsilon is not None and miss_rate is not None
    return calibrate_missed(
        options.missed_target, delta, planned, others, miss_rate=miss_rate, amplified=amplified
    )
