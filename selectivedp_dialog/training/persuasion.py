"""Training the strategy classifier and the personaliser, and tagging replies for the generator."""

from collections.abc import Sequence
from typing import Any

from selectivedp.options import Options
from selectivedp.records import Record
from selectivedp.training import Budget, Plan, Series, load_job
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
from selectivedp_dialog.training.options import with_noise_free_schedule

CLASSIFIER, PERSONALISER = "strategy classifier", "personaliser"
FIRST_PHASE = {"batch_size": 2, "num_train_epochs": 3, "learning_rate": 2e-4}
# Of the bot's options. The others, such as its schedule, are for the generator alone.
_SHARED_OPTIONS = (
    *("method", "first_phase", "detector", "secure_noise"),
    *("max_steps", "seed", "bf16", "use_cpu", "save_steps", "progress"),
)


def train_strategies(
    conversations: Sequence[Conversation],
    model: Any,
    options: Options,
    budget: Budget,
    donation_cap: float,
    series: Series,
) -> tuple[Strategies, list[Record]]:
    """The part, and the chats with each reply's first strategy as its tag.

    `options` are the bot's, with a detector whose spans the conversations carry already.
    """
    examples = [example for each in conversations for example in labelled_examples(each)]
    shared = {name: options.keywords()[name] for name in _SHARED_OPTIONS}
    own = Options.of(shared | budget.options(CLASSIFIER) | PAIRS)
    job = with_noise_free_schedule(load_job(model, examples, options=own), **FIRST_PHASE)
    plan = job.plan()
    fitted = series.fit("classifier", job)
    budget.add(CLASSIFIER, fitted.guarantee.phases)
    classifier = StrategyClassifier(fitted.model, fitted.tokenizer)

    pairs = zip(conversations, _views_to_tag(conversations, plan, options), strict=True)
    used = [strategies_by_turn(conversation, view, classifier) for conversation, view in pairs]
    chats, outcomes = [], {}  # by unit, since a unit may enter the noisy sum only once
    for each, by_turn in zip(conversations, used, strict=True):
        chats.append(tagged(each.chat, first_strategies(by_turn)))
        if each.donation is not None:
            strategies = set().union(*by_turn.values())
            outcomes[each.chat.unit] = Outcome(strategies, each.traits, each.donation)
    if not outcomes:
        return Strategies(classifier, None), chats

    noise = budget.release(PERSONALISER, noised=plan.epsilon.detected is not None)
    names, work = classifier.strategies, series.work
    personaliser = Personaliser.load(work, names) if work else None  # no second draw of noise
    if personaliser is None:
        personaliser = Personaliser.fit(list(outcomes.values()), names, noise, donation_cap)
        if work:
            personaliser.save(work)
    return Strategies(classifier, personaliser), chats


def _views_to_tag(
    conversations: Sequence[Conversation], plan: Plan, options: Options
) -> list[Conversation]:
    """Tags are public, so the classifier reads for them only what the first phase may see."""
    views = [replaced(each, index) for index, each in enumerate(conversations)]
    if plan.phases[0].view.sees != "screened":
        return views
    unlabelled = {
        index: Conversation(each.chat)
        for index, each in enumerate(conversations)
        if set(each.bot_turns()) - {sentence.turn for sentence in each.sentences}
    }
    if unlabelled:
        detector, progress = options.data.detector, options.runtime.progress
        found = screened(list(unlabelled.values()), detector, progress=progress)
        for index, view in zip(unlabelled, found, strict=True):
            views[index] = view
    return views
