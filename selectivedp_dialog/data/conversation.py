"""A conversation, which is the privacy unit of every part of a bot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from selectivedp import Span
from selectivedp.records import Record, join_turns, shift_spans

BOT, USER, SYSTEM = "assistant", "user", "system"
NO_STRATEGY = "none"
TRAITS = ("extrovert", "agreeable", "conscientious", "neurotic", "open")  # each from 1 to 5


@dataclass(frozen=True, repr=False)
class Message:
    """One turn.

    Attributes:
        role: "user", "assistant" or "system".
        content: What was said.
        strategy: The one that a bot planned for it.
    """

    role: str
    content: str
    strategy: str | None = None

    def tagged(self) -> str:
        """The content as the generator reads and writes it."""
        return f"[{self.strategy}] {self.content}" if self.strategy else self.content


class Sentence(NamedTuple):
    """`text[start:end]` of a turn, with the strategy that it was labelled with."""

    turn: int
    start: int
    end: int
    strategy: str


@dataclass(frozen=True, repr=False)
class Conversation:
    """A `chat` record, whose `unit` is the conversation's id, and what is known about it.

    `ratings` (1 to 5), `feedback`, `corrections` and `guidelines` are of the bot's turns, by index.
    `traits` and `donation` are the user's. `public_phrases` are known to be no secret.
    `ids` has the (column, value) of what looks like a person's id, if no unit column was chosen.
    `secret_columns` were declared secret when it was read, and `other_columns` of its row were not.
    """

    chat: Record
    sentences: tuple[Sentence, ...] = ()
    ratings: Mapping[int, float] = field(default_factory=dict)
    feedback: Mapping[int, str] = field(default_factory=dict)
    corrections: Mapping[int, str] = field(default_factory=dict)
    guidelines: Mapping[int, str] = field(default_factory=dict)
    traits: Mapping[str, float] = field(default_factory=dict)
    donation: float | None = None
    public_phrases: tuple[str, ...] = ()
    ids: tuple[tuple[str, str], ...] = ()
    secret_columns: tuple[str, ...] = ()
    other_columns: tuple[str, ...] = ()

    def messages(self) -> list[Message]:
        text = self.chat.text
        return [Message(t.role, text[t.start : t.end], t.tag or None) for t in self.chat.turns]

    def bot_turns(self) -> list[int]:
        return [index for index, turn in enumerate(self.chat.turns) if turn.role == BOT]

    def text(self, turn: int) -> str:
        """A turn's content; empty before the first and after the last."""
        own = self.chat.turns[turn : turn + 1] if turn >= 0 else ()
        return "".join(self.chat.text[each.start : each.end] for each in own)

    def verdicts(self) -> dict[int, bool]:
        """Whether each rated turn is good: 4 or more is, and 2 or less is not.

        Without such a rating, a complaint or a correction makes it bad.
        """
        rated = {turn: score >= 4 for turn, score in self.ratings.items() if not 2 < score < 4}
        return dict.fromkeys([*self.feedback, *self.corrections], False) | rated

    def content(self, turn: int, start: int = 0, end: int | None = None) -> Record:
        """A turn's text, or a stretch of it, with its spans."""
        whole = self.chat.turns[turn]
        first, last = whole.start + start, whole.end if end is None else whole.start + end
        inside = (Span(max(s.start, first), min(s.end, last), s.label) for s in self.chat.spans)
        spans = shift_spans((span for span in inside if span.start < span.end), -first)
        return Record(self.chat.text[first:last], spans=spans)


def chat_of(turns: Iterable[tuple[str, str | Record]], tags: Mapping[int, str] = {}) -> Record:
    """The chat record of these roles and contents, with `tags` by the index of their turn."""
    chat = join_turns(
        (Record(role), Record(text) if isinstance(text, str) else text) for role, text in turns
    )
    return tagged(chat, tags)


def tagged(chat: Record, tags: Mapping[int, str]) -> Record:
    turns = (turn._replace(tag=tags.get(index, "")) for index, turn in enumerate(chat.turns))
    return replace(chat, turns=tuple(turns))


def joint_tag(*names: str | None) -> str:
    """One tag that is written as several, each in its own brackets."""
    return "] [".join(name.replace("[", "(").replace("]", ")") for name in names if name)
