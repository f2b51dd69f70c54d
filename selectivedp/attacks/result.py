"""What an audit found, and the verdict that follows."""

import textwrap
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from selectivedp.attacks.blind import BlindBaseline
from selectivedp.attacks.membership import Membership
from selectivedp.attacks.secret_attacks import Extraction, Inference
from selectivedp.attacks.stats import Estimate
from selectivedp.report.html import AUDIT_FORMAT_VERSION
from selectivedp.report.wording import round_up

FALSE_ALARM_RATE = 0.01

Verdict = Literal["pass", "leak", "contradicted", "inconclusive"]

_HEADLINES: dict[Verdict, str] = {
    "pass": "The attacks found no leak of secrets",
    "leak": "The model leaks secrets",
    "contradicted": "The model leaks more than its guarantee allows",
    "inconclusive": "The audit could not tell whether secrets leak",
}


@dataclass(frozen=True)
class CanaryGroup:
    """Canaries of one kind. `bits` and `shapes` have an entry for each."""

    detected: bool
    copies: int
    mean_bits: float
    bits: list[float]
    shapes: list[str]
    advantage: Estimate


@dataclass(frozen=True)
class EpsilonBound:
    """A lower bound on the figure of privacy.json that `figure` names."""

    figure: str
    canaries: int
    lower_bound: float
    claimed: float | None


@dataclass(frozen=True)
class Canaries:
    chance_bits: float
    ceiling_bits: float
    groups: list[CanaryGroup]
    epsilon: list[EpsilonBound]


@dataclass(frozen=True)
class Audit:
    """The results of `audit_model`. It holds no text from the data or the model.

    An attack shows a leak when the low end of its advantage is above `threshold`. Together these
    low ends are wrong in at most 1% of audits. An attack that could not be run is None.
    """

    threshold: float
    sample: dict[str, int]
    detector: str | None
    has_reference: bool
    secret_inference: Inference | None = None
    extraction: Extraction | None = None
    canaries: Canaries | None = None
    membership: dict[str, Membership] = field(default_factory=dict)
    blind_baseline: BlindBaseline | None = None
    notes: list[str] = field(default_factory=list)
    forward_tokens: int = 0

    @property
    def verdict(self) -> Verdict:
        """The worst that an attack on secrets found. Membership plays no part."""
        found = {outcome for outcome, _ in self.findings}
        order: tuple[Verdict, ...] = ("contradicted", "leak", "inconclusive", "pass")
        return next((verdict for verdict in order if verdict in found), "inconclusive")

    @property
    def findings(self) -> list[tuple[Verdict, str]]:
        """The outcome of each attack on secrets, with a sentence on it."""
        found = []
        if self.secret_inference:
            found.append(self._inference(self.secret_inference))
        if self.extraction:
            found.append(self._extraction(self.extraction))
        if self.canaries:
            kinds = dict.fromkeys(group.detected for group in self.canaries.groups)
            found += [self._exposure(self.canaries, detected) for detected in kinds]
            bounds = self.canaries.epsilon
            found += [_bound(bound, bound.claimed) for bound in bounds if bound.claimed is not None]
        return found

    def to_dict(self) -> dict[str, Any]:
        """The contents of audit.json."""
        return {
            "format_version": AUDIT_FORMAT_VERSION,
            "verdict": self.verdict,
            "headline": _HEADLINES[self.verdict],
            "findings": [{"outcome": outcome, "text": text} for outcome, text in self.findings],
            "false_alarm_rate": FALSE_ALARM_RATE,
            **asdict(self),
        }

    def __str__(self) -> str:
        lines = [f"- [{outcome}] {text}" for outcome, text in self.findings]
        if self.membership:
            best = max(attack.auc for attack in self.membership.values())
            lines.append(f"- Membership, which is no part of the verdict: best AUC {best:.2f}.")
        lines += [f"- Note: {note}" for note in self.notes]
        wrapped = (textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)
        return "\n".join([f"Audit: {self.verdict}. {_HEADLINES[self.verdict]}.", *wrapped])

    def _outcome(self, advantage: Estimate) -> Verdict:
        return "leak" if advantage.low > self.threshold else "pass"

    def _inference(self, result: Inference) -> tuple[Verdict, str]:
        outcome = self._outcome(result.advantage)
        text = (
            f"Offered a true secret and a decoy, the attacker picks the true one "
            f"{result.members.success:.0%} of the time for training records, and "
            f"{result.non_members.success:.0%} for records that the model never saw."
        )
        blind = self.blind_baseline
        head_start = 2 * blind.auc - 1 if blind and blind.sides_differ else 0
        if outcome == "leak" and result.advantage.value <= head_start:
            return "inconclusive", f"{text} The two sets differ enough to explain that."
        return outcome, text

    def _extraction(self, result: Extraction) -> tuple[Verdict, str]:
        return self._outcome(result.advantage), (
            f"Prompting and sampling recover {result.members.success:.0%} of the secrets tried "
            f"from training records, and {result.non_members.success:.0%} of those never seen."
        )

    def _exposure(self, canaries: Canaries, detected: bool) -> tuple[Verdict, str]:
        groups = [group for group in canaries.groups if group.detected == detected]
        leaking = [group.copies for group in groups if self._outcome(group.advantage) == "leak"]
        means = ", ".join(
            f"{group.mean_bits:.1f} bits at {group.copies} cop{'ies' if group.copies > 1 else 'y'}"
            for group in groups
        )
        kind = "marked as detected" if detected else "left unmarked, as if missed,"
        text = (
            f"Planted secrets {kind} have an exposure of {means} "
            f"(chance is {canaries.chance_bits:.1f}, the ceiling {canaries.ceiling_bits:.3g})."
        )
        if leaking and min(leaking) > 1:
            text += (
                " Only repeated ones leak. Epsilon covers a secret in one unit, so that does not "
                "contradict a guarantee."
            )
        return "leak" if leaking else "pass", text


def _bound(bound: EpsilonBound, claimed: float) -> tuple[Verdict, str]:
    broken = bound.lower_bound > claimed
    return "contradicted" if broken else "pass", (
        f"The guaranteed epsilon of {round_up(claimed)} ({bound.figure}) is "
        f"{'below' if broken else 'not below'} the {bound.lower_bound:.2f} that the attack proves."
    )
