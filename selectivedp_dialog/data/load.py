"""From a file, a folder or a dataset to conversations."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from selectivedp import InputError
from selectivedp.records import (
    Cells,
    Columns,
    RepeatedIds,
    Source,
    read_table,
    split_units,
    unit_indices,
)
from selectivedp.versioned import check_format
from selectivedp_dialog.data import persuasion_for_good
from selectivedp_dialog.data.chats import from_chats
from selectivedp_dialog.data.conversation import BOT, Conversation
from selectivedp_dialog.storage import Settings

FEEDBACK_FORMAT = 1


def load_conversations(
    source: Source, *, unit_column: str | None = None, secret_columns: Iterable[str] = ()
) -> list[Conversation]:
    """Read chats with `messages`, PersuasionForGood's files or folder, or a feedback folder.

    Args:
        source: a path, or rows in any form that `load_records` takes.
        unit_column: chats that share its value are one privacy unit; "none" leaves that to `id`.
        secret_columns: their values are marked wherever a message of the same unit has them.
    """
    columns = Columns.of(None, unit_column, secret_columns)
    if isinstance(source, list) and source and isinstance(source[0], Conversation):
        _require_no_columns(columns)
        return [replace(each, ids=()) for each in source] if columns.rows_are_units else source
    is_path = isinstance(source, str | os.PathLike)
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        _require_no_columns(columns)
        found = persuasion_for_good.from_folder(Path(source)) or _feedback(Path(source))
    else:
        rows = read_table(source, "messages", "Unit")
        first = next(rows)
        if "B2" in first and "messages" not in first:
            _require_no_columns(columns)
            found = list(persuasion_for_good.from_rows(chain([first], rows)).values())
        else:
            found = from_chats(chain([first], rows), columns)
    if not any(conversation.bot_turns() for conversation in found):
        name = source if is_path else "the dataset"
        raise InputError(f"{name} has no message with the role {BOT!r}")
    return found


def count_units(conversations: Sequence[Conversation]) -> int:
    return len({conversation.chat.unit for conversation in conversations})


def split(
    conversations: Sequence[Conversation], holdout: float, seed: int
) -> tuple[list[Conversation], list[Conversation]]:
    """Those to train on and those held out, by unit.

    An id that is in several units is refused, unless the unit was chosen.
    """
    repeated = RepeatedIds()
    for _, pair in {(each.chat.unit, pair) for each in conversations for pair in each.ids}:
        repeated.add([pair])
    repeated.refuse(
        "name that column `id` to protect those rows together, or remove it to protect each alone"
    )
    return _split(conversations, holdout, seed)


def _split(
    conversations: Sequence[Conversation], holdout: float, seed: int
) -> tuple[list[Conversation], list[Conversation]]:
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
    holdout = settings.holdout if count_units(corpus) == settings.units else 0
    return _split(corpus, holdout, settings.seed)


def to_learn_from(source: Source, settings: Settings) -> list[Conversation]:
    """What the bot's training held out stays unseen."""
    kept, unseen = as_in_training(source, settings)
    if unseen:
        print(f"{len(unseen):,} conversations stay held out, as in training.", file=sys.stderr)
    return kept


def _require_no_columns(columns: Columns) -> None:
    if columns.unit or columns.secrets:
        raise InputError("unit and secret columns apply only to rows of chat messages")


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
    return from_chats(rows, Columns())
