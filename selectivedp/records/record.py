"""Records, and the privacy units that they form."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from selectivedp.spans import Span

USUAL_ROLES = ("system", "developer", "user", "assistant", "tool")


class Turn(NamedTuple):
    """A chat message whose content is `text[start:end]` of its record.

    `tag` is public, like a class label: it is never detected or replaced, and a model in training
    reads it in brackets before the content. A reply that is not `learned` is only context.
    """

    role: str
    start: int
    end: int
    tag: str = ""
    learned: bool = True

    def role_range(self) -> tuple[int, int]:
        """Where the role stands in the record's text."""
        return self.start - 2 - len(self.role), self.start - 2


@dataclass(frozen=True, slots=True, repr=False)
class Record:
    """One row of the input. It has no `repr`, so that logs and tracebacks cannot quote it.

    Chat messages become one text of "role: content" lines, and `turns` locates the contents.
    `spans` are sorted and disjoint, and in a chat each lies within one content, or within a role
    that is not one of `USUAL_ROLES`, since that may be a speaker's name. A pair of texts, or
    a source and its target, is a chat of two turns. `label` is a class, which is public.

    Two fields tell where a record was read, and do not count in comparisons. `ids` has the row's
    (column, value) for the unit column or, if none was chosen, for each column that looks like one.
    `column` names the text column, if the row has several.
    """

    text: str
    unit: str | None = None
    spans: tuple[Span, ...] = ()
    turns: tuple[Turn, ...] = ()
    label: str | None = None
    ids: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    column: str | None = field(default=None, compare=False)

    def unit_column(self) -> str | None:
        """The column that `unit` was read from; None if a caller set it, or there is none."""
        return next((column for column, value in self.ids if value == self.unit), None)

    def messages(self) -> list[dict[str, str]]:
        """The chat as a chat template takes it; empty for plain text."""
        return [{"role": t.role, "content": self.text[t.start : t.end]} for t in self.turns]

    def pieces(self) -> Iterator[tuple[str, str | None]]:
        """The text cut at its spans: each piece with its label, or None outside them."""
        position = 0
        for start, end, label in self.spans:
            yield self.text[position:start], None
            yield self.text[start:end], label
            position = end
        yield self.text[position:], None


Unit = Sequence[Record]


def by_row(records: Iterable[Record]) -> Iterator[list[Record]]:
    """The records of each row of the input: one, or one for each of several text columns."""
    row: list[Record] = []
    for record in records:
        if row and record.column in (None, row[0].column):
            yield row
            row = []
        if record.column is None:
            yield [record]
        else:
            row.append(record)
    if row:
        yield row


def unit_indices(records: Iterable[Record]) -> list[list[int]]:
    """Positions of each privacy unit's records, in order of first appearance."""
    units: dict[str | int, list[int]] = {}
    for index, record in enumerate(records):
        units.setdefault(index if record.unit is None else record.unit, []).append(index)
    return list(units.values())


def group_units(records: Sequence[Record]) -> list[Unit]:
    """Records that share a `unit` form one privacy unit; any other record is its own."""
    return [[records[index] for index in indices] for indices in unit_indices(records)]
