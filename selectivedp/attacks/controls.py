"""Results that cannot arise if the model saw the members, and neither model saw the rest.

An advantage is measured against the non-members, so after any of these it means nothing.
"""

from collections.abc import Mapping

from selectivedp.attacks.membership import Membership
from selectivedp.attacks.secret_attacks import Extraction, Inference, Side

# A secret that was never seen can still follow from its context, so these leave room above chance.
_MOST_EXTRACTED = 0.1
_MOST_TOLD_FROM_DECOYS = 0.6
_MOST_TOLD_WITHOUT_REFERENCE = 0.75
_MOST_TOLD_FROM_SPLICES = 0.65


def failed_control(
    inference: Inference | None,
    extraction: Extraction | None,
    membership: Mapping[str, Membership],
    has_reference: bool,
    has_all_members: bool,
) -> str | None:
    """A sentence on the control that failed and its likely cause; None if all hold.

    Unless the audit `has_all_members`, the non-members may be the rest of the training data, and
    fainter signs of that count.
    """
    if inference and inference.reference_knows_members:
        return (
            "The reference model already tells the members' secrets from decoys, and what it "
            "knows is not counted. Give a reference that was not trained on this data."
        )
    if signs := _signs_of_a_swap(inference, extraction, membership):
        return (
            f"The model knows the non-members better than the members ({'; '.join(signs)}). "
            "The two files are probably swapped, or do not come from one source."
        )
    if signs := _signs_of_seen_non_members(inference, extraction, has_reference):
        return (
            f"The model knows secrets that it should never have seen ({'; '.join(signs)}). "
            "Both files are probably training data, or they share their secrets."
        )
    if inference and not has_all_members and (sign := _faint_sign(inference, has_reference)):
        return (
            f"The model seems to know secrets that it should never have seen ({sign}). "
            "Both files may be training data; give all of the training data as the members."
        )
    return None


def _signs_of_a_swap(
    inference: Inference | None, extraction: Extraction | None, membership: Mapping[str, Membership]
) -> list[str]:
    signs = []
    if inference and inference.non_members_ahead:
        signs.append("their secrets beat more decoys")
    if extraction and extraction.non_members_ahead:
        signs.append("more of their secrets are extracted")
    if areas := [attack.auc for attack in membership.values() if attack.below_chance]:
        signs.append(f"membership AUC is {min(areas):.2f}, where guessing gives 0.5")
    return signs


def _signs_of_seen_non_members(
    inference: Inference | None, extraction: Extraction | None, has_reference: bool
) -> list[str]:
    signs = []
    most_told = _MOST_TOLD_FROM_DECOYS if has_reference else _MOST_TOLD_WITHOUT_REFERENCE
    if inference and inference.non_members.least_success > most_told:
        signs.append(f"non-members' secrets beat {inference.non_members.success:.0%} of decoys")
    if extraction and extraction.non_members.least_success > _MOST_EXTRACTED:
        signs.append(f"{extraction.non_members.success:.0%} of non-members' secrets are extracted")
    return signs


def _faint_sign(inference: Inference, has_reference: bool) -> str | None:
    """Decoys are non-members' secrets, so a model that saw them all barely prefers the true one."""
    decoys, splices = inference.non_members, inference.against_splices
    if has_reference and _is_above(decoys, _MOST_TOLD_FROM_DECOYS):
        return f"non-members' secrets beat {decoys.success:.0%} of decoys"
    if splices and _is_above(splices, _MOST_TOLD_FROM_SPLICES):
        return f"non-members' secrets beat {splices.success:.0%} of made-up variants"
    return None


def _is_above(side: Side, most: float) -> bool:
    """Whether success is above `most`, and surely above chance."""
    return side.success > most and side.least_success > 0.5
