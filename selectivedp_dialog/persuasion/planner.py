"""The part that picks a strategy for each reply, and prefers candidates that use it."""

from pathlib import Path

from selectivedp_dialog.persuasion.classifier import StrategyClassifier
from selectivedp_dialog.persuasion.personaliser import Personaliser
from selectivedp_dialog.pipeline.parts import Candidate, Context, SavedPart

ONLY_HUMAN = ("self-modeling", "personal-story")  # a bot neither donates nor has a life
_USED_BEFORE, _PERSONAL, _ON_PLAN = 0.3, 3.0, 2.0


class Strategies(SavedPart):
    """Draws a strategy by the generator's own chances of it here, which the user's traits bend.

    `train_bot` makes it from conversations that have strategies.

    Args:
        classifier: Tells which strategies a reply uses.
        personaliser: Estimates each strategy's effect on a user with given traits.
    """

    name = "strategies"

    def __init__(
        self, classifier: StrategyClassifier, personaliser: Personaliser | None = None
    ) -> None:
        self.classifier, self.personaliser = classifier, personaliser
        self.names = classifier.strategies

    def plan(self, context: Context) -> None:
        plan = context.plan
        if not plan.may_persuade:
            plan.strategy = None
        elif plan.strategy is None:
            weights = self.weights(context)
            [plan.strategy] = context.rng.choices(list(weights), list(weights.values()))

    def weights(self, context: Context) -> dict[str | None, float]:
        """How likely each strategy is to be drawn, in proportion. None is no strategy."""
        tags = [context.generator.tag(name) for name in self.names]
        chances = context.prefix.score(tags).sum(1).exp().tolist()
        used = {message.strategy for message in context.messages}
        effects = self.personaliser.effects(context.traits) if self.personaliser else {}
        weights: dict[str | None, float] = {None: max(1 - sum(chances), 1e-6)}
        for name, chance in zip(self.names, chances, strict=True):
            sign = (effects[name].low > 0) - (effects[name].high < 0) if effects else 0
            if name not in ONLY_HUMAN:
                weights[name] = chance * _USED_BEFORE ** (name in used) * _PERSONAL**sign
        return weights

    def rank(self, context: Context, candidates: list[Candidate]) -> None:
        if context.plan.strategy is not None:
            replies = [(each.text, context.last, len(context.messages)) for each in candidates]
            for candidate, used in zip(candidates, self.classifier.used(replies), strict=True):
                candidate.score += _ON_PLAN * (context.plan.strategy in used)

    def save(self, folder: Path) -> None:
        self.classifier.save(folder)
        if self.personaliser:
            self.personaliser.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "Strategies":
        classifier = StrategyClassifier(folder)
        return cls(classifier, Personaliser.load(folder, classifier.strategies))
