"""How much data an audit uses by default, and how much a pass needs."""

import math
from dataclasses import dataclass

from selectivedp.attacks.advantage import PASS_LEVEL
from selectivedp.attacks.canaries import UNITS_FOR_A_PASS
from selectivedp.attacks.secret_attacks import Inference

DEFAULT_SAMPLE = 300  # records, of both sides together

# Standard errors between no advantage and PASS_LEVEL: 2.33 for the confidence of a pass, and the
# rest for the bound's caution and so that a clean model nearly always gets one.
_STANDARD_ERRORS = 5
_USUAL_DEVIATION = 0.33  # of the share of seven decoys that one secret beats by chance


@dataclass(frozen=True)
class Needed:
    """A size at which a clean model would pass. `sample` is None unless it must be raised."""

    units: int
    held_out_units: int
    sample: int | None


def sample_sizes(members: int, non_members: int, asked: int | None = None) -> tuple[int, int]:
    """The most records to draw from sides with these numbers of units.

    By default each side gives half of the sample, and makes up for what the other lacks.
    """
    if asked:
        return asked, asked
    half = DEFAULT_SAMPLE // 2
    return max(half, DEFAULT_SAMPLE - non_members), max(half, DEFAULT_SAMPLE - members)


def size_for_a_pass(
    inference: Inference | None, usable_share: float, has_canaries: bool, asked: int | None
) -> Needed:
    """The units that the decoy attack and the canaries need to rule out `PASS_LEVEL`.

    `inference` is the attack as it went, if it ran, and `asked` the sample size that the user gave.
    `usable_share` is the share of units that hold a secret to attack.
    """
    deviation, failure, members_had, held_out_had = _USUAL_DEVIATION, 0.5, 0, 0
    if inference:
        ours, control = inference.members, inference.non_members
        members_had, held_out_had = ours.units, control.units
        deviation = max(ours.deviation, control.deviation, _USUAL_DEVIATION / 2)
        failure = 1 - max(0.5, min(ours.success, control.success, 0.9))

    # With n members and m held out, the variance is deviation**2 * (1 / n + weight / m).
    weight = (1 - PASS_LEVEL) ** 2
    allowed = (PASS_LEVEL * failure / (_STANDARD_ERRORS * deviation)) ** 2
    for_canaries = UNITS_FOR_A_PASS * usable_share if has_canaries else 0
    members = max((1 + weight) / allowed, for_canaries, members_had)
    held_out = max(weight / (allowed - 1 / members), held_out_had)
    if (members, held_out) == (members_had, held_out_had):  # enough, but for a result above zero
        members, held_out = 2 * members, 2 * held_out

    units, held_out_units = (_to_tens(count / usable_share) for count in (members, held_out))
    most_members, most_held_out = sample_sizes(units, held_out_units, asked)
    is_drawn = members <= most_members and held_out <= most_held_out
    return Needed(units, held_out_units, None if is_drawn else max(units, held_out_units))


def _to_tens(count: float) -> int:
    return 10 * math.ceil(round(count) / 10)
