"""What a part of a bot is given, and what it may do."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from selectivedp_dialog.data.conversation import BOT, SYSTEM, USER, Message, joint_tag

if TYPE_CHECKING:
    from selectivedp_dialog.pipeline.generator import Generator, Sample
    from selectivedp_dialog.pipeline.prefix import Prefix, Steer


class Asked(IntEnum):
    """How surely the user has asked something."""

    NO = 0
    PERHAPS = 1
    PROBABLY = 2
    SURELY = 3


@dataclass(repr=False)
class Plan:
    """What the next reply should do. With an `answer`, nothing is generated.

    `may_persuade` is off once the user has refused. `steer` bends each token's chances. `public`
    holds the operator's own texts, which a reply may quote. `may_repeat` is on when the user asks
    for something again. `asked_if_human` and `asked_about_life` (a body, a family or a past) say
    what the user's message asks of the bot. One of the `fallbacks`, if there are any, is said when
    every candidate is dropped.
    """

    strategy: str | None = None
    guideline: str | None = None
    persona: str | None = None
    story: str | None = None
    answer: str | None = None
    may_persuade: bool = True
    steer: "Steer | None" = None
    public: list[str] = field(default_factory=list)
    may_repeat: bool = False
    asked_if_human: Asked = Asked.NO
    asked_about_life: Asked = Asked.NO
    fallbacks: tuple[str, ...] = ()

    def shown(self) -> dict[str, str]:
        """For people to read."""
        others = {"guideline": self.guideline, "persona": self.persona, "story": self.story}
        return {"strategy": self.strategy or "none"} | {k: v for k, v in others.items() if v}


@dataclass(repr=False)
class Candidate:
    """A possible reply.

    Attributes:
        text: The reply.
        whole: Whether it ended by itself, and was not cut off.
        dropped: The reason that a filter gave, if one dropped it.
        score: What the rankers have added up. The highest survivor is sent.
    """

    text: str
    whole: bool = True
    dropped: str | None = None
    score: float = 0.0


@dataclass(repr=False)
class Context:
    """One turn, as the parts see it.

    Attributes:
        generator: The bot's language model.
        messages: The conversation so far.
        traits: The user's, by name, from 1 to 5.
        rng: The bot's random stream, which its seed fixes.
        plan: What the reply should do. Parts change it in `Part.plan`.
    """

    generator: "Generator"
    messages: list[Message]
    traits: Mapping[str, float] = field(default_factory=dict)
    rng: random.Random = field(default_factory=random.Random)
    plan: Plan = field(default_factory=Plan)

    @cached_property
    def prefix(self) -> "Prefix":
        """The conversation, which the generator reads once for all parts and candidates."""
        return self.generator.read(self.messages)

    @property
    def last(self) -> str:
        """The message that is being answered; empty if the bot speaks first."""
        return self.messages[-1].content if self.messages and self.messages[-1].role == USER else ""

    @cached_property
    def planned(self) -> "Prefix":
        """The conversation, then the plan: in tags that the generator knows, or as an order."""
        generator, plan = self.generator, self.plan
        rule = plan.guideline if generator.knows_guidelines else None
        orders = [plan.persona and f"About you: {plan.persona}", None if rule else plan.guideline]
        if any(orders):
            system = " ".join(filter(None, [*self.said(SYSTEM)[-1:], *orders]))
            prefix = generator.read([*self.messages, Message(SYSTEM, system)])
        else:
            prefix = self.prefix
        tag = joint_tag(plan.strategy, rule)
        return prefix.extended(generator.tag(tag) if tag else [])

    def sample(self, count: int) -> list["Sample"]:
        """Replies that follow the plan."""
        return self.generator.sample(self.planned, count, self.rng, steer=self.plan.steer)

    def said(self, role: str = BOT) -> list[str]:
        """The contents of one role's messages, by default the bot's."""
        return [message.content for message in self.messages if message.role == role]


class Part:
    """A step of the pipeline. Override any of these; each runs for all parts before the next."""

    follows_weights: ClassVar[bool] = False  # whether retraining the generator outdates it

    def prepare(self) -> None:
        """Load now what would otherwise be loaded for the first reply."""

    def plan(self, context: Context) -> None:
        """Change `context.plan`."""

    def propose(self, context: Context) -> list[Candidate]:
        """Candidates beside the generator's samples."""
        return []

    def check(self, context: Context, candidates: list[Candidate]) -> None:
        """Drop some of the candidates that are left."""

    def rank(self, context: Context, candidates: list[Candidate]) -> None:
        """Add to the survivors' scores, on the scale of log probabilities."""

    def finish(self, context: Context, text: str) -> str:
        """The chosen reply, as it is sent."""
        return text


class SavedPart(Part):
    """A trained part, which is stored in the bot's folder under its `name`.

    `owner` is the generator whose ledger holds its steps. No bot with another can save it.
    """

    name: ClassVar[str]
    owner: "Generator | None" = None

    def save(self, folder: Path) -> None:
        raise NotImplementedError

    @classmethod
    def load(cls, folder: Path) -> "SavedPart":
        raise NotImplementedError
