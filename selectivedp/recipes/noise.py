"""The rules by which a noised phase gets its noise multiplier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from selectivedp.accounting import (
    Mechanism,
    MissRate,
    calibrate_missed,
    calibrate_noise,
    light_noise,
)
from selectivedp.options import PrivacyOptions


@dataclass(frozen=True)
class Allowance:
    """What a rule may know. Phases get their noise last first, so the later ones have theirs.

    Attributes:
        epsilon: What this phase and the `counted` entries may cost together.
        others: The rest of the ledger as far as it is known, earlier training included.
        miss_rate: None if there is none, or if the plan is only being checked.
    """

    options: PrivacyOptions
    delta: float
    epsilon: float
    counted: Sequence[Mechanism]
    others: Sequence[Mechanism]
    miss_rate: MissRate | None


NoiseRule = Callable[[Mechanism, Allowance], float]
"""From a phase's sample rate and steps to its noise multiplier."""


def for_epsilon(planned: Mechanism, allowance: Allowance) -> float:
    """The least noise that meets the option `epsilon`. Phases with this rule share that."""
    return calibrate_noise(
        allowance.epsilon, allowance.delta, planned.sample_rate, planned.steps, allowance.counted
    )


def for_missed_secrets(planned: Mechanism, allowance: Allowance) -> float:
    """The least noise that meets `missed_epsilon` or `missed_amplified_epsilon`."""
    options, miss_rate = allowance.options, allowance.miss_rate
    assert options.missed_target is not None
    return calibrate_missed(
        options.missed_target,
        allowance.delta,
        planned,
        allowance.others,
        miss_rate=miss_rate,
        amplified=options.missed_amplified_epsilon is not None and miss_rate is not None,
    )


def light(planned: Mechanism, allowance: Allowance) -> float:
    """The light noise of "Just Fine-tune Twice", which aims at no guarantee."""
    return light_noise(planned.sample_rate, planned.steps, allowance.delta, allowance.miss_rate)
