"""Teaching the generator to follow a rule, and to ignore one that does not fit."""

import random
from collections.abc import Sequence
from dataclasses import replace

from selectivedp.detect import Detector
from selectivedp.options import Options
from selectivedp.records import Record
from selectivedp.training import Plan
from selectivedp_dialog.data.conversation import Conversation, joint_tag
from selectivedp_dialog.data.views import screened

NOISE = 0.2
_UNRELATED = tuple(
    f"If someone {verb} {topic}, then {action}."
    for verb in ("mentions", "asks about")
    for topic in ("the weather", "a holiday", "cooking", "their garden", "a film", "football")
    for action in ("ask what they like about it", "tell them it sounds fun", "change the subject")
)


def with_guidelines(
    chats: Sequence[Record],
    conversations: Sequence[Conversation],
    detector: Detector,
    options: Options,
    plan: Plan,
) -> list[Record]:
    """The chats with each reply's guideline in its tag, or for a fifth of them a random one.

    A tag is never redacted, so guidelines are screened first if the generator's `plan` relies on
    redaction. Where all its steps have noise, a unit must not depend on another, and the random
    rules are made up.
    """
    if any(phase.view.sees != "original" for phase in plan.phases):
        conversations = screened(
            conversations, detector, masks=True, progress=options.runtime.progress
        )
    own = [
        {turn: rule.replace("<SECRET>", "...") for turn, rule in each.guidelines.items()}
        for each in conversations
    ]
    pool = sorted({rule for rules in own for rule in rules.values()})
    others = _UNRELATED if all(phase.noised for phase in plan.phases) else pool
    tagged = []
    for index, (chat, rules) in enumerate(zip(chats, own, strict=True)):
        rng, turns = random.Random(f"{options.schedule.seed} {index}"), list(chat.turns)
        for turn, rule in rules.items():
            shown = rng.choice(others) if rng.random() < NOISE else rule
            turns[turn] = turns[turn]._replace(tag=joint_tag(turns[turn].tag, shown))
        tagged.append(replace(chat, turns=tuple(turns)))
    return tagged
