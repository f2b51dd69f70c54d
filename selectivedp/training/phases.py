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
from selectivedp.training.options import PER_PHASE, SELECTIVE, Options
from selectivedp.training.schedules import ModelFacts, default_schedule

CRT_PUBLIC, CRT_PRIVATE, PRIVATE_SEGMENTS = "crt-public", "crt-private", "private-segments"
STATE_RELEASES = 8  # for a unit, at each visit
STATE_CLIP = 0.01
_STATE_SHARE = 0.25  # of epsilon, if the releases stood alone


@dataclass(frozen=True)
class Phase:
    """What the ledger will hold for a phase, and the settings that the guarantee ignores.

    The phases of one `stage` alternate, each within its `window` of the stage's time. `releases`
    are the noised states that the steps read, and `mix` is the share of the starting weights that
    is mixed back in after the stage.
    """

    mechanism: Mechanism
    batch_size: int
    learning_rate: float
    train_embeddings: bool
    stage: int
    window: tuple[float, float] = (0.0, 1.0)
    releases: Mechanism | None = None
    mix: float = 0.0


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
_SELECTIVE_WINDOWS = ((0.0, 0.6), (0.4, 1.0))


def mechanisms(phases: Sequence[Phase]) -> list[Mechanism]:
    """The ledger entries of these phases."""
    return [each for phase in phases for each in (phase.mechanism, phase.releases) if each]


def plan_phases(
    options: Options,
    units: int,
    delta: float,
    model: ModelFacts,
    *,
    subset_units: int = 0,
    earlier: Sequence[Mechanism] = (),
    miss_rate: MissRate | None = None,
) -> list[Phase]:
    """The phases of a run, with noise calibrated to their steps. `earlier` is the ledger so far."""
    kinds = _kinds(options)
    phases = [
        _phase(
            kind, index, len(kinds), subset_units if kind.name == SUBSET else units, model, options
        )
        for index, kind in enumerate(kinds)
    ]
    if options.state == "noised":
        phases[0] = replace(phases[0], releases=_releases(phases[0], options.epsilon, delta))
    sharing = [entry for entry in options.spent if entry.sees == "original"]
    sharing += [phase.releases for phase in phases if phase.releases]
    # Last first: a target for missed secrets needs the noise of the phases that follow.
    for index in reversed([index for index, kind in enumerate(kinds) if kind.noised]):
        planned, others = phases[index].mechanism, [*earlier, *mechanisms(phases[index + 1 :])]
        noise = _noise(planned, options, delta, sharing, others, miss_rate)
        phases[index] = replace(phases[index], mechanism=replace(planned, noise_multiplier=noise))
    return phases


def _kinds(options: Options) -> list[_Kind]:
    first = _FIRST["targeted" if options.missed_target else options.first_phase or "screened"]
    return {
        "jft": [first, _DPSGD],
        SELECTIVE: [first, _DPSGD._replace(name=PRIVATE_SEGMENTS)],
        "crt": [_Kind(CRT_PUBLIC, "screened", False), _Kind(CRT_PRIVATE, "redacted", True)],
        "redacted": [first],
        "dpsgd": [_DPSGD],
        "none": [_Kind("plain", "original", noised=False)],
    }[options.method]


def _phase(
    kind: _Kind, index: int, count: int, units: int, model: ModelFacts, options: Options
) -> Phase:
    """A phase that has no noise yet."""
    replaced = kind.sees != "original"
    usual = default_schedule(model, units, options.epsilon, kind.noised, index > 0, replaced)
    chosen = _chosen(options, index, count)
    batch = min(round(chosen.get("batch_size", usual.batch_size)), units)
    steps = math.ceil(chosen.get("num_train_epochs", usual.epochs) * units / batch)
    embeddings, share = options.train_embeddings, options.pretrained_share
    return Phase(
        Mechanism(kind.name, kind.sees, batch / units, 0.0, min(steps, options.max_steps or steps)),
        batch,
        chosen.get("learning_rate", usual.rate(steps)),
        usual.embeddings if embeddings is None else embeddings,
        stage=0 if options.method in ("crt", SELECTIVE) else index,
        window=_SELECTIVE_WINDOWS[index] if options.method == SELECTIVE else (0.0, 1.0),
        mix=0.0 if index else usual.mix if share is None else share,
    )


def _chosen(options: Options, index: int, count: int) -> dict[str, float]:
    chosen = {}
    for name in PER_PHASE:
        value = getattr(options, name)
        if isinstance(value, list | tuple):
            if len(value) != count:
                raise InputError(f"{name} has {len(value)} values, but the run has {count} phases")
            value = value[index]
        if value is not None:
            chosen[name] = value
    return chosen


def _releases(public: Phase, epsilon: float, delta: float) -> Mechanism:
    """A public batch is no secret, so nothing amplifies: each unit's most releases, unsampled."""
    units = round(public.batch_size / public.mechanism.sample_rate)
    count = STATE_RELEASES * math.ceil(public.mechanism.steps * public.batch_size / units)
    noise = calibrate_noise(_STATE_SHARE * epsilon, delta, 1.0, count)
    return Mechanism("state", "original", 1.0, noise, count)


def _noise(
    planned: Mechanism,
    options: Options,
    delta: float,
    sharing: Sequence[Mechanism],
    others: Sequence[Mechanism],
    miss_rate: MissRate | None,
) -> float:
    """`sharing` counts towards `epsilon` too, and `others` towards a target for missed secrets."""
    if planned.name == LIGHT_NOISE:
        return light_noise(planned.sample_rate, planned.steps, delta, miss_rate)
    if planned.sees == "original" or options.missed_target is None:
        return calibrate_noise(options.epsilon, delta, planned.sample_rate, planned.steps, sharing)
    # Until the miss rate is known, the plan is only being checked.
    amplified = options.missed_amplified_epsilon is not None and miss_rate is not None
    return calibrate_missed(
        options.missed_target, delta, planned, others, miss_rate=miss_rate, amplified=amplified
    )
