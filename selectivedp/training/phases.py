"""Each method as a list of phases. The plan depends only on the options and the number of units."""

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
from selectivedp.report.wording import LIGHT_NOISE
from selectivedp.training.options import PER_PHASE, Options


@dataclass(frozen=True)
class Phase:
    """What the ledger will hold for a phase, and the settings that the guarantee ignores."""

    mechanism: Mechanism
    batch_size: int
    learning_rate: float


class _Kind(NamedTuple):
    name: str
    sees: Sees
    noised: bool


_DPSGD = _Kind("dpsgd", "original", noised=True)
_FIRST = {
    "light-noise": _Kind(LIGHT_NOISE, "redacted", noised=True),
    "plain": _Kind("plain", "redacted", noised=False),
    "targeted": _Kind("noised", "redacted", noised=True),
}


def plan_phases(
    options: Options,
    units: int,
    delta: float,
    earlier: Sequence[Mechanism] = (),
    miss_rate: MissRate | None = None,
) -> list[Phase]:
    """The phases of a run, with noise calibrated to their steps. `earlier` is the ledger so far."""
    kinds = _kinds(options)
    phases = [
        _schedule(kind, index, len(kinds), options, units) for index, kind in enumerate(kinds)
    ]
    # Last first: a target for missed secrets needs the noise of the phases that follow.
    for index in reversed(range(len(kinds))):
        planned = phases[index].mechanism
        rate, steps = planned.sample_rate, planned.steps
        if not kinds[index].noised:
            continue
        if planned.sees == "original":
            noise = calibrate_noise(options.epsilon, delta, rate, steps)
        elif options.missed_target is None:
            noise = light_noise(rate, steps, delta, miss_rate)
        else:
            others = [*earlier, *(phase.mechanism for phase in phases[index + 1 :])]
            amplified = options.missed_amplified_epsilon is not None and miss_rate is not None
            noise = calibrate_missed(
                options.missed_target,
                delta,
                planned,
                others,
                miss_rate=miss_rate,
                amplified=amplified,
            )
        phases[index] = replace(phases[index], mechanism=replace(planned, noise_multiplier=noise))
    return phases


def _kinds(options: Options) -> list[_Kind]:
    first = "targeted" if options.missed_target else options.first_phase or "light-noise"
    return {
        "jft": [_FIRST[first], _DPSGD],
        "redacted": [_FIRST[first]],
        "dpsgd": [_DPSGD],
        "none": [_Kind("plain", "original", noised=False)],
    }[options.method]


def _defaults(kind: _Kind, units: int) -> dict[str, float]:
    """Noise calls for large batches, whose share of the units can fall as their number grows."""
    root = math.sqrt(units)
    if kind.noised:
        batch, epochs, rate = 4 * root, 4.0, 5e-4 * (units / 1000) ** 0.1
    else:
        batch, epochs, rate = max(8, root / 4), 2.0, 2e-4
    return {"batch_size": round(batch), "num_train_epochs": epochs, "learning_rate": rate}


def _schedule(kind: _Kind, index: int, count: int, options: Options, units: int) -> Phase:
    settings = _defaults(kind, units)
    for name in PER_PHASE:
        chosen = getattr(options, name)
        if isinstance(chosen, list | tuple):
            if len(chosen) != count:
                raise InputError(f"{name} has {len(chosen)} values, but the run has {count} phases")
            chosen = chosen[index]
        settings[name] = chosen or settings[name]
    batch = min(int(settings["batch_size"]), units)
    steps = math.ceil(settings["num_train_epochs"] * units / batch)
    steps = min(steps, options.max_steps or steps)
    mechanism = Mechanism(kind.name, kind.sees, batch / units, 0.0, steps)
    return Phase(mechanism, batch, settings["learning_rate"])
