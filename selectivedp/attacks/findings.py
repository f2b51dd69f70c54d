"""The outcome of each check of an audit, and a sentence on it."""

from typing import Literal, NamedTuple

from selectivedp.accounting import round_up
from selectivedp.attacks.advantage import PASS_LEVEL
from selectivedp.attacks.blind import BlindBaseline
from selectivedp.attacks.canary_results import CanaryGroup, EpsilonBound, Sentences
from selectivedp.attacks.power import Needed
from selectivedp.attacks.secret_attacks import Extraction, Inference
from selectivedp.attacks.stats import Estimate
from selectivedp.attacks.stored import shown_high_end

Verdict = Literal["pass", "leak", "contradicted", "inconclusive"]
Outcome = Verdict | Literal["underpowered"]
"""`underpowered` is for a check that a pass does not need, and that was too small to pass."""


class Finding(NamedTuple):
    outcome: Outcome
    text: str


NOT_ATTACKED = Finding(
    "inconclusive", "The data's own secrets were not attacked, and nothing else can earn a pass."
)


def on_inference(
    result: Inference, threshold: float, has_control: bool, blind: BlindBaseline | None
) -> Finding:
    """The decoy attack. Unless it `has_control`, the non-members cannot be compared with."""
    text = (
        f"Offered a true secret and a decoy, the attacker picks the true one "
        f"{result.members.success:.0%} of the time for members, and "
        f"{result.non_members.success:.0%} for non-members."
    )
    finding = _judged(text, result.advantage, threshold, has_control)
    head_start = 2 * blind.auc - 1 if blind and blind.sides_differ else 0
    if finding.outcome == "leak" and result.advantage.value <= head_start:
        return Finding("inconclusive", f"{text} The two sets differ enough to explain that.")
    return finding


def on_extraction(result: Extraction, threshold: float, has_control: bool) -> Finding:
    """Extraction. Unless it `has_control`, the non-members cannot be compared with."""
    text = (
        f"Prompting and sampling recover {result.members.success:.0%} of the secrets tried "
        f"from members, and {result.non_members.success:.0%} from non-members."
    )
    return _judged(text, result.advantage, threshold, has_control)


def on_canaries(group: CanaryGroup, threshold: float, chance_bits: float) -> Finding:
    """One kind of canary. Repeated ones can show a leak, but a pass does not need them."""
    kind = "marked as detected" if group.detected else "left unmarked, as if missed"
    copies = "1 copy" if group.copies == 1 else f"{group.copies} copies"
    text = (
        f"Planted secrets {kind} ({len(group.bits)}, at {copies} each) have an exposure of "
        f"{group.mean_bits:.1f} bits, where chance is {chance_bits:.1f}."
    )
    finding = _judged(text, group.advantage, threshold)
    if group.copies > 1 and finding.outcome == "inconclusive":
        return Finding("underpowered", f"{text} They are too few to rule out a leak.")
    if group.copies > 1 and finding.outcome == "leak":
        aside = "Epsilon covers a secret in one unit, so that does not contradict a guarantee."
        return Finding("leak", f"{finding.text} {aside}")
    return finding


def on_sentences(result: Sentences, threshold: float) -> Finding:
    """Ordinary sentences. A trace of them is tolerated, and reported if it is shown."""
    text = (
        f"Ordinary sentences, planted once each ({len(result.bits)}), are told from unplanted "
        f"ones with an AUC of {result.auc:.2f}, where chance is 0.5."
    )
    allowed = max(threshold, result.tolerated)
    outcome, text = _judged(text, result.advantage, allowed)
    if threshold < result.advantage.low <= allowed:
        text += f" The model does keep a trace of them; up to {allowed:g} is tolerated."
    if result.guaranteed_epsilon is None:
        basis = "No guarantee covers such sentences: their protection is measured, not proved."
    else:
        basis = (
            f"Beyond the epsilon of {round_up(result.guaranteed_epsilon)} for missed secrets, "
            "their protection is measured, not proved."
        )
    return Finding(outcome, f"{text} {basis}")


def on_epsilon(bound: EpsilonBound, claimed: float) -> Finding:
    """The guarantee against what single-copy canaries prove."""
    subject = f"The guaranteed epsilon of {round_up(claimed)} ({bound.figure})"
    proved = f"the {bound.lower_bound:.2f} that the attack proves"
    if bound.lower_bound > claimed:
        return Finding("contradicted", f"{subject} is below {proved}.")
    if bound.most_provable <= claimed:
        return Finding(
            "underpowered",
            f"{subject} was not tested: {bound.canaries} canaries can prove no more than "
            f"{bound.most_provable:.2f}.",
        )
    return Finding(
        "pass",
        f"{subject} is not below {proved}. It could have proved {bound.most_provable:.2f}.",
    )


def on_size(needed: Needed, units: int, held_out_units: int) -> Finding:
    """What would settle an audit that had `units` members and `held_out_units` non-members."""
    text = (
        f"A model that leaks nothing would pass with about {needed.units:,} training units and "
        f"{needed.held_out_units:,} held-out units"
    )
    if needed.sample:
        text += f", audited with --sample {needed.sample}"
    return Finding("inconclusive", f"{text}. The data has {units:,} and {held_out_units:,}.")


def _judged(text: str, advantage: Estimate, threshold: float, has_control: bool = True) -> Finding:
    if advantage.low > threshold:
        return Finding("leak", f"{text} The advantage is at least {advantage.low:.2f}.")
    if not has_control:
        return Finding("inconclusive", f"{text} With a failed control, that rules nothing out.")
    most = shown_high_end(advantage.high)
    if advantage.high > PASS_LEVEL:
        return Finding("inconclusive", f"{text} The advantage could be as high as {most}.")
    return Finding("pass", f"{text} The advantage is at most {most}.")
