"""From a file, a folder or a dataset to conversations."""

import os
import sys
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from selectivedp import InputError
from selectivedp.records import Cells, Source, read_table, split_units, unit_indices
from selectivedp.versioned import check_format
from selectivedp_dialog.data import persuasion_for_good
from selectivedp_dialog.data.chats import from_chats
from selectivedp_dialog.data.conversation import BOT, Conversation
from selectivedp_dialog.storage import Settings

FEEDBACK_FORMAT = 1


def load_conversations(source: Source) -> list[Conversation]:
    """Read chats with `messages`, PersuasionForGood's files or folder, or a feedback folder."""
    if isinstance(source, list) and source and isinstance(source[0], Conversation):
        return source
    is_path = isinstance(source, str | os.PathLike)
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        found = persuasion_for_good.from_folder(Path(source)) or _feedback(Path(source))
    else:
        rows = read_table(source, "messages", "Unit")
        first = next(rows)
        if "B2" in first and "messages" not in first:
            found = list(persuasion_for_good.from_rows(chain([first], rows)).values())
        else:
            found = list(from_chats(chain([first], rows)))
    if not any(conversation.bot_turns() for conversation in found):
        name = source if is_path else "the dataset"
        raise InputError(f"{name} has no message with the role {BOT!r}")
    return found


def count_units(conversations: Sequence[Conversation]) -> int:
    return len({conversation.chat.unit for conversation in conversations})


def split(
    conversations: Sequence[Conversation], holdout: float, seed: int
) -> tuple[list[Conversation], list[Conversation]]:
    """Those to train on and those held out, by unit."""
    groups = unit_indices(conversation.chat for conversation in conversations)
    kept, unseen = (
        [conversations[index] for group in side for index in group]
        for side in split_units(groups, holdout, seed)
    )
    return kept, unseen


def as_in_training(
    source: Source, settings: Settings
) -> tuple[list[Conversation], list[Conversation]]:
    """`split` as a bot's training did. A corpus of another size is another, and is kept whole."""
    corpus = load_conversations(source)
    return split(corpus, settings.holdout * (count_units(corpus) == settings.units), settings.seed)


def to_learn_from(source: Source, settings: Settings) -> list[Conversation]:
    """What the bot's training held out stays unseen."""
    kept, unseen = as_in_training(source, settings)
    if unseen:
        print(f"{len(unseen):,} conversations stay held out, as in training.", file=sys.stderr)
    return kept


def _feedback(folder: Path) -> list[Conversation]:
    rows: list[Cells] = []
    for path in sorted(folder.glob("chat-*.json")):
        for row in read_table(path, "messages"):
            check_format({"format_version": row.get("format_version")}, FEEDBACK_FORMAT, str(path))
            rows.append(row)
    if not rows:
        raise InputError(
            f"{folder} holds neither full_dialog.csv, 300_dialog.csv nor collected feedback; "
            "name a file"
        )
    return list(from_chats(rows))
