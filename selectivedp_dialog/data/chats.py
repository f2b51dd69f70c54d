"""Conversations from rows of chat messages."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from selectivedp import InputError, Span
from selectivedp.records import (
    Cells,
    Columns,
    Declared,
    Record,
    add_spans,
    shift_spans,
    split_turns,
)
from selectivedp.redact import Fakes
from selectivedp_dialog.data.conversation import (
    BOT,
    NO_STRATEGY,
    SYSTEM,
    TRAITS,
    USER,
    Conversation,
    Sentence,
    chat_of,
)

MAX_MESSAGES = 10_000
_ROLES = {BOT: BOT, USER: USER, SYSTEM: SYSTEM, "developer": SYSTEM, "input": USER}
_NOTES = ("feedback", "correction", "guideline")
_MASK = re.compile(r"<([A-Z][A-Z_]+)>")
_STRATEGY = re.compile(r"\w[\w -]{0,39}")


class Piece(NamedTuple):
    """A message, or a sentence of one. Pieces in a row from one speaker make a turn."""

    role: str
    content: Record
    strategy: str | None = None
    rating: float | None = None
    feedback: str | None = None
    correction: str | None = None
    guideline: str | None = None


def from_chats(rows: Iterable[Cells], columns: Columns) -> list[Conversation]:
    """A conversation for each row, with the secrets that its unit declares marked.

    Rows that share the unit column or, without one, an `id`, are one privacy unit.
    """
    found, declared, absent = [], Declared(), list(columns.secrets)
    secret = Columns(secrets=columns.secrets, rows_are_units=True)  # so it uses no id column
    for number, row in enumerate(Cells.joined(rows), 1):
        if columns.unit:
            unit = row.name(columns.unit)
        else:
            unit = f"row {number}" if row.get("id") is None else f"id {row.name('id')}"
        conversation = _conversation(row, unit)
        if columns.unit:
            chat = replace(conversation.chat, ids=((columns.unit, unit),))
            conversation = replace(conversation, chat=chat)
        ids = () if columns.unit_is_chosen else row.ids()
        others = tuple(name for name in row.names if not secret.uses(name))
        found.append(
            replace(conversation, ids=ids, secret_columns=columns.secrets, other_columns=others)
        )
        declared.add(unit, row.secrets(columns.secrets))
        absent = [name for name in absent if name not in row]
    if absent:
        raise InputError(f"the conversations have no column {absent[0]!r}")
    return [_with_declared(each, declared) for each in found]


def _with_declared(conversation: Conversation, declared: Declared) -> Conversation:
    """Messages get spans on the unit's declared secrets. Notes have no spans, and get masks."""

    def masked(notes: Mapping[int, str]) -> dict[int, str]:
        texts = {}
        for turn, text in notes.items():
            pieces = declared.marked(Record(text, unit=conversation.chat.unit)).pieces()
            texts[turn] = "".join("<SECRET>" if label else piece for piece, label in pieces)
        return texts

    return replace(
        conversation,
        chat=declared.marked(conversation.chat),
        feedback=masked(conversation.feedback),
        corrections=masked(conversation.corrections),
        guidelines=masked(conversation.guidelines),
    )


def _conversation(row: Cells, unit: str) -> Conversation:
    chat = row.chat()
    if len(chat.turns) > MAX_MESSAGES:
        raise InputError(f"{row.place}: over the limit of {MAX_MESSAGES:,} messages")
    messages = row.messages()
    if len(messages) != len(chat.turns):
        raise InputError(
            f"{row.place}: a bot learns no tool calls or reasoning; use `selectivedp train`"
        )
    pairs = enumerate(zip(messages, chat.turns, split_turns(chat), strict=True), 1)
    pieces = [
        _piece(Cells.of(f"{row.place}, message {n}", fields), turn.kind, content)
        for n, (fields, turn, (_, content)) in pairs
    ]
    if any(piece.strategy for piece in pieces):
        pieces = [piece._replace(strategy=piece.strategy or NO_STRATEGY) for piece in pieces]
    traits = read_traits(Cells.of(row.place, row.nested("traits") or {}))
    return replace(assembled(unit, pieces), traits=traits, donation=row.number("donation"))


def assembled(name: str, pieces: Iterable[Piece]) -> Conversation:
    turns: list[tuple[str, Record]] = []
    sentences = []
    notes: dict[str, dict[int, Any]] = {name: {} for name in ("rating", *_NOTES)}
    for piece in pieces:
        if not turns or turns[-1][0] != piece.role:
            turns.append((piece.role, Record("")))
        index, before = len(turns) - 1, turns[-1][1]
        start = len(before.text) + bool(before.text)
        # A line break would end the turn. A space keeps the spans in place.
        text = before.text.ljust(start) + re.sub(r"\s", " ", piece.content.text)
        spans = before.spans + shift_spans(piece.content.spans, start)
        turns[index] = piece.role, Record(text, spans=spans)
        if piece.role == BOT and piece.strategy:
            sentences.append(Sentence(index, start, len(text), piece.strategy))
        for note, by_turn in notes.items():
            if value := getattr(piece, note):
                by_turn[index] = value
    chat = replace(chat_of(turns), unit=name)
    ratings, feedback, corrections, guidelines = notes.values()
    return Conversation(chat, tuple(sentences), ratings, feedback, corrections, guidelines)


def with_masks_marked(record: Record) -> Record:
    """Text that was stored screened gets a span on each mask, so that no model learns one."""
    masks = _MASK.finditer(record.text)  # a label is public, and "<ANN_LEE>" is no label
    spans = [Span(*mask.span(), mask[1] if Fakes.knows(mask[1]) else "SECRET") for mask in masks]
    return add_spans(record, spans)


def read_traits(cells: Cells, suffix: str = "") -> dict[str, float]:
    return {
        name: score for name in TRAITS if (score := _from_1_to_5(cells, name + suffix)) is not None
    }


def checked_traits(traits: Mapping[str, Any]) -> dict[str, float]:
    """A user's traits, as a caller gave them."""
    if set(traits) - set(TRAITS):
        raise InputError(f"the traits are {', '.join(TRAITS)}")
    return read_traits(Cells.of("traits", traits))


def _piece(fields: Cells, speaker: str, content: Record) -> Piece:
    role = _ROLES.get(speaker)
    if role is None:
        raise InputError(f"{fields.place}: the role must be {BOT}, {USER} or {SYSTEM}")
    strategy = None if fields.get("strategy") is None else fields.name("strategy").lower()
    if strategy and not _STRATEGY.fullmatch(strategy):
        raise InputError(
            f"{fields.place}: a strategy is a public name of up to 40 letters, digits, spaces, "
            "hyphens or underscores"
        )
    rating = _from_1_to_5(fields, "rating")
    notes = [" ".join(fields.text(n).split()) if n in fields else "" for n in _NOTES]
    if role != BOT and (rating or any(notes)):
        raise InputError(
            f"{fields.place}: a rating, feedback or guideline belongs on the {BOT}'s message"
        )
    return Piece(role, with_masks_marked(content), strategy, rating, *notes)


def _from_1_to_5(cells: Cells, name: str) -> float | None:
    score = cells.number(name)
    if score is not None and not 1 <= score <= 5:
        raise InputError(f"{cells.place}: {name} must be from 1 to 5")
    return score
