"""Running every attack on a trained model."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from selectivedp.attacks import exposure
from selectivedp.attacks.blind import blind_baseline
from selectivedp.attacks.canaries import Canary
from selectivedp.attacks.membership import TrainShadow, attack_membership, check_shadows
from selectivedp.attacks.passages import sample_passages
from selectivedp.attacks.result import FALSE_ALARM_RATE, Audit, Canaries, CanaryGroup, EpsilonBound
from selectivedp.attacks.scoring import Scorer
from selectivedp.attacks.secret_attacks import attack_secrets
from selectivedp.attacks.targets import choose_targets
from selectivedp.detect import DetectorSpec, get_detector
from selectivedp.errors import InputError
from selectivedp.records import Record
from selectivedp.report import PrivacyReport

MIN_UNITS = 10  # on each side; with fewer, a model that leaks everything could pass
_DECOYS = 7


def audit_model(
    model: Any,
    tokenizer: Any,
    *,
    members: Sequence[Record],
    non_members: Sequence[Record],
    reference: Any = None,
    reference_tokenizer: Any = None,
    canaries: Sequence[Canary] = (),
    privacy: PrivacyReport | None = None,
    detector: DetectorSpec | None = None,
    threshold: float = 0.0,
    sample_size: int | None = None,
    candidates: int = 1024,
    train_shadow: TrainShadow | None = None,
    shadows: int = 4,
    max_length: int | None = None,
    seed: int = 0,
    on_stage: Callable[[str], object] = lambda stage: None,
) -> Audit:
    """Attack a model that was trained on `members` and `canaries`, and not on `non_members`.

    Both sets must come from one source, as the halves of a random split do. Their spans, and what
    `detector` finds, are the secrets. Up to `sample_size` records of each are used; the default is
    80 to 128. `reference`, the model before fine-tuning, makes the attacks stronger, and
    `train_shadow` adds LiRA. An advantage must be shown to exceed `threshold` to be a leak.
    """
    check_options(threshold, sample_size, shadows if train_shadow else None)
    detector = None if detector is None else get_detector(detector)
    rng = random.Random(seed)
    scorer = Scorer(model, tokenizer, max_length)
    base = None
    if reference is not None:
        base = Scorer(reference, reference_tokenizer or tokenizer, max_length)
    members, non_members, notes = _separate(members, non_members, canaries)
    alpha = FALSE_ALARM_RATE / _tests(canaries)
    results: dict[str, Any] = {}

    on_stage("Sampling records")
    size = sample_size or min(128, max(80, len(members) // 4))
    of_replies = privacy is not None and privacy.task == "chat"
    outside = sample_passages(non_members, size, rng, detector, of_replies)
    inside = sample_passages(members, size, rng, detector, of_replies) if outside else []
    if min(_units(inside), _units(outside)) < MIN_UNITS:
        inside = outside = []
        notes.append(
            f"The attacks on the data's own records need {MIN_UNITS} units that were trained on "
            f"and {MIN_UNITS} that were held out, and were not run."
        )
    else:
        targets = choose_targets(inside, outside, _DECOYS, rng)
        sides = ([t.passage for t in targets if t.member == side] for side in (True, False))
        if min(map(_units, sides)) < MIN_UNITS:
            notes.append(
                f"Fewer than {MIN_UNITS} sampled units on a side hold a marked secret that is "
                "theirs alone, so the data's own secrets were not attacked."
            )
        else:
            on_stage("Attacking secrets")
            results["secret_inference"], results["extraction"] = attack_secrets(
                scorer, base, targets, alpha=alpha, seed=seed
            )
        on_stage("Inferring membership")
        results["membership"] = attack_membership(
            scorer, base, inside, outside, train_shadow=train_shadow, shadows=shadows, seed=seed
        )
        results["blind_baseline"] = blind = blind_baseline(inside, outside)
        if blind.sides_differ:
            notes.append(
                f"Members and non-members can be told apart without the model (AUC "
                f"{blind.auc:.2f}), so differences between them need not be the model's doing. "
                "Audit with a random split of one source."
            )
        if base is None:
            notes.append("There was no reference model, which makes the attacks weaker.")
    if canaries:
        on_stage("Ranking canaries")
        ranks = exposure.rank_canaries(scorer, canaries, candidates=candidates, seed=seed)
        results["canaries"] = _summarise(ranks, candidates, privacy, alpha)

    sample = {
        "members": len(members),
        "members_sampled": len(inside),
        "non_members": len(non_members),
        "non_members_sampled": len(outside),
        "seed": seed,
    }
    return Audit(
        threshold,
        sample,
        detector=detector.name if detector else None,
        has_reference=base is not None,
        notes=notes,
        forward_tokens=scorer.forward_tokens + (base.forward_tokens if base else 0),
        **results,
    )


def check_options(threshold: float, sample_size: int | None, shadows: int | None) -> None:
    """Refuse bad options, which a caller can do before it loads a model."""
    if shadows is not None:
        check_shadows(shadows)
    if not 0 <= threshold < 1:
        raise InputError(f"the threshold must be at least 0 and below 1, not {threshold}")
    if sample_size is not None and sample_size < MIN_UNITS:
        raise InputError(f"the sample must have at least {MIN_UNITS} records, not {sample_size}")


def _separate(
    members: Sequence[Record], non_members: Sequence[Record], canaries: Sequence[Canary]
) -> tuple[list[Record], list[Record], list[str]]:
    """Both sides without blank records, canaries or texts that they share; and notes on that."""
    planted = {canary.record().text for canary in canaries}
    shared = {record.text for record in members} & {record.text for record in non_members}
    inside, outside = (
        [r for r in side if r.text.strip() and r.text not in shared and r.text not in planted]
        for side in (members, non_members)
    )
    notes = []
    if shared:
        notes.append(f"Texts that are both members and non-members were left out: {len(shared):,}.")
    if units := ({r.unit for r in inside} & {r.unit for r in outside}) - {None}:
        notes.append(f"Units that are on both sides, which can hide a leak: {len(units):,}.")
    return inside, outside, notes


def _units(passages: Sequence[Record]) -> int:
    return len({passage.unit for passage in passages})


def _tests(canaries: Sequence[Canary]) -> int:
    """How many tests share the false-alarm rate: two attacks, the groups and their bounds."""
    groups = {(canary.detected, canary.copies) for canary in canaries}
    return 2 + len(groups) + sum(copies == 1 for _, copies in groups)


def _summarise(
    exposures: Sequence[exposure.Exposure],
    candidates: int,
    privacy: PrivacyReport | None,
    alpha: float,
) -> Canaries:
    kinds = defaultdict(list)
    for each in exposures:
        kinds[not each.canary.detected, each.canary.copies].append(each)
    groups, bounds = [], []
    for (missed, copies), group in sorted(kinds.items()):
        bits, shapes = [each.bits for each in group], [each.canary.shape for each in group]
        advantage = exposure.advantage(group, alpha)
        groups.append(
            CanaryGroup(not missed, copies, sum(bits) / len(bits), bits, shapes, advantage)
        )
        if copies == 1:  # epsilon says nothing directly of a secret in several units
            figure = "missed" if missed else "detected_swap"
            claimed = getattr(privacy.epsilon, figure) if privacy else None
            bound = exposure.epsilon_from_ranks(group, privacy.delta if privacy else 1e-6, alpha)
            bounds.append(EpsilonBound(figure, len(group), bound, claimed))
    return Canaries(exposure.CHANCE_BITS, math.log2(candidates), groups, bounds)
