"""Training the strategy classifier and the personaliser, and tagging replies for the generator."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from selectivedp.records import Record
from selectivedp_dialog.data.conversation import Conversation, tagged
from selectivedp_dialog.data.views import replaced, screened
from selectivedp_dialog.persuasion.classifier import (
    StrategyClassifier,
    first_strategies,
    labelled_examples,
    strategies_by_turn,
)
from selectivedp_dialog.persuasion.personaliser import Outcome, Personaliser
from selectivedp_dialog.persuasion.planner import Strategies
from selectivedp_dialog.pipeline.encoders import PAIRS
from selectivedp_dialog.training.budget import Budget
from selectivedp_dialog.training.runs import first_phase, fit

CLASSIFIER, PERSONALISER = "strategy classifier", "personaliser"
FIRST_PHASE = {"batch_size": 2, "num_train_epochs": 3, "learning_rate": 2e-4}


def train_strategies(
    conversations: Sequence[Conversation],
    model: Any,
    budget: Budget,
    donation_cap: float,
    work: Path | None,
) -> tuple[Strategies, list[Record]]:
    """The part, and the chats with each reply's first strategy as its tag.

    Tags are public, so the classifier reads for them only what the first phase may see.
    """
    examples = [example for each in conversations for example in labelled_examples(each)]
    options = budget.options(CLASSIFIER) | PAIRS
    options |= first_phase(options, **FIRST_PHASE)
    result = fit(model, examples, work and work / "classifier", **options)
    budget.add(CLASSIFIER, result.privacy.phases)
    classifier = StrategyClassifier(result.model, result.tokenizer)
    views = [replaced(each, index) for index, each in enumerate(conversations)]
    unlabelled = {
        index: Conversation(each.chat)
        for index, each in enumerate(conversations)
        if budget.screens and set(each.bot_turns()) - {s.turn for s in each.sentences}
    }
    if unlabelled:
        found = screened(list(unlabelled.values()), budget.detector, progress=options["progress"])
        for index, view in zip(unlabelled, found, strict=True):
            views[index] = view
    used = [
        strategies_by_turn(*pair, classifier) for pair in zip(conversations, views, strict=True)
    ]

    personaliser = None
    outcomes = {  # a unit may enter the noisy sum only once
        each.chat.unit: Outcome(set().union(*turns.values()), each.traits, each.donation)
        for each, turns in zip(conversations, used, strict=True)
        if each.donation is not None
    }
    if outcomes:
        noise, names = budget.release(PERSONALISER), classifier.strategies
        personaliser = Personaliser.load(work, names) if work else None  # no second draw of noise
        if personaliser is None:
            personaliser = Personaliser.fit(list(outcomes.values()), names, noise, donation_cap)
        if work:
            personaliser.save(work)
    chats = [
        tagged(c.chat, first_strategies(own)) for c, own in zip(conversations, used, strict=True)
    ]
    return Strategies(classifier, personaliser), chats
