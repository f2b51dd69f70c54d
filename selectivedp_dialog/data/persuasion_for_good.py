"""The CSV files of PersuasionForGood (Wang et al. 2019).

In them, B2 is the conversation, B4 the role, B6 the donation and Unit the text.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from selectivedp import InputError
from selectivedp.records import Cells, Record, read_table
from selectivedp_dialog.data.chats import Piece, assembled, read_traits
from selectivedp_dialog.data.conversation import BOT, NO_STRATEGY, USER, Conversation

_CHARITY = "Save the Children"
STRATEGIES = (
    "logical-appeal",
    "emotion-appeal",
    "credibility-appeal",
    "foot-in-the-door",
    "self-modeling",
    "personal-story",
    "donation-information",
    "source-related-inquiry",
    "task-related-inquiry",
    "personal-related-inquiry",
)
_FILES = ("300_dialog.csv", "full_dialog.csv", "full_info.csv")


def from_rows(rows: Iterable[Cells]) -> dict[str, Conversation]:
    """Conversations by id, from a row for each turn or each labelled sentence."""
    pieces: dict[str, list[tuple[float, Piece]]] = {}
    for row in rows:
        act = str(row.get("er_label_1") or "").strip().lower()
        strategy = act if act in STRATEGIES else act and NO_STRATEGY
        piece = Piece(_role(row), Record(row.text("Unit").strip()), strategy)
        pieces.setdefault(row.name("B2"), []).append((row.number("Turn") or 0, piece))

    def in_order(own: list[tuple[float, Piece]]) -> list[Piece]:
        return [piece for _, piece in sorted(own, key=lambda pair: pair[0])]

    return {
        name: replace(assembled(name, in_order(own)), public_phrases=(_CHARITY,))
        for name, own in pieces.items()
    }


def from_folder(folder: Path) -> list[Conversation] | None:
    """The labelled conversations, then the others, with each persuadee's traits and donation.

    None if the folder holds no such conversations.
    """
    labelled, full, info = (next(folder.rglob(name), None) for name in _FILES)
    found: dict[str, Conversation] = {}
    for path in filter(None, (labelled, full)):
        read = from_rows(read_table(path, "Unit"))
        found |= {name: each for name, each in read.items() if name not in found}
    for row in read_table(info, "B2") if info and found else ():
        if _role(row) == USER and (name := row.name("B2")) in found:
            traits = read_traits(row, suffix=".x")
            found[name] = replace(found[name], traits=traits, donation=row.number("B6"))
    return list(found.values()) or None


def _role(row: Cells) -> str:
    role = {"0": BOT, "1": USER}.get(row.name("B4"))
    if role is None:
        raise InputError(f"{row.place}: B4 must be 0, the persuader, or 1, the persuadee")
    return role
