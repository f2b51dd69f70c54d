"""Teaching the generator to follow a rule, and to ignore one that does not fit."""

import random
from collections.abc import Sequence
from dataclasses import replace

from selectivedp.records import Record
from selectivedp_dialog.data.conversation import Conversation, joint_tag

NOISE = 0.2
PUBLIC = "Guidelines are public."


def with_guidelines(
    chats: Sequence[Record], conversations: Sequence[Conversation], seed: int
) -> list[Record]:
    """The chats with each reply's guideline in its tag, or for a fifth of them a random one."""
    rules = sorted({rule for each in conversations for rule in each.guidelines.values()})
    tagged = []
    for index, (chat, conversation) in enumerate(zip(chats, conversations, strict=True)):
        rng, turns = random.Random(f"{seed} {index}"), list(chat.turns)
        for turn, rule in conversation.guidelines.items():
            shown = rng.choice(rules) if rng.random() < NOISE else rule
            turns[turn] = turns[turn]._replace(tag=joint_tag(turns[turn].tag, shown))
        tagged.append(replace(chat, turns=tuple(turns)))
    return tagged
