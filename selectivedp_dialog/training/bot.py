"""From conversations to a private bot."""

import math
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from selectivedp import InputError, JFTTrainer, PrivacyReport
from selectivedp.accounting import default_delta
from selectivedp.detect import already_run
from selectivedp.models import cpu_copy
from selectivedp.options import Options
from selectivedp.records import Source
from selectivedp_dialog.chatbot import Chatbot, with_public
from selectivedp_dialog.data.conversation import Conversation
from selectivedp_dialog.data.load import count_units, load_conversations, split
from selectivedp_dialog.data.views import detected
from selectivedp_dialog.persuasion.personaliser import DONATION_CAP
from selectivedp_dialog.pipeline.generator import Generator
from selectivedp_dialog.storage import Settings, storable_name
from selectivedp_dialog.training.budget import Budget
from selectivedp_dialog.training.guidelines import with_guidelines
from selectivedp_dialog.training.ledger import UNIT, add_part
from selectivedp_dialog.training.persuasion import CLASSIFIER, PERSONALISER, train_strategies
from selectivedp_dialog.training.runs import (
    first_phase,
    fit,
    keep_settings,
    refuse_unfit,
    work_folder,
)

DEFAULT_MODEL = "distilbert/distilgpt2"
STRATEGY_MODEL = "distilbert/distilroberta-base"
_GENERATOR = "generator"
_METHODS = ("jft", "dpsgd", "redacted", "none")
_OF_THE_BOT = ("detector", "holdout", "output_dir", "epsilon", "delta", "missed_epsilon")

_LABELS = (
    "Each sentence's strategy label is public. Where the data has none, it is read from the "
    "sentence as the first phase sees it."
)
_OUTCOMES = "Traits and donations entered one sum, which the ledger lists under the personaliser."


def train_bot(
    conversations: Source,
    model: Any = DEFAULT_MODEL,
    tokenizer: Any = None,
    *,
    public_phrases: Sequence[str] = (),
    strategy_model: Any = STRATEGY_MODEL,
    donation_cap: float = DONATION_CAP,
    max_conversations: int | None = None,
    resume: bool = False,
    **options: Any,
) -> Chatbot:
    """Train a generator and, if the data has strategies and donations, the parts that use them.

    `options` are `JFTTrainer`'s, and `epsilon` covers all parts together. `public_phrases`, such as
    the name of your organisation, are never taken for secrets.
    """
    chosen = _checked(options, donation_cap, max_conversations)
    settings = chosen.fixed() | {
        "donation_cap": float(donation_cap),
        "max_conversations": max_conversations,
    }
    work = (
        None
        if chosen.runtime.output_dir is None
        else work_folder(chosen.runtime.output_dir, resume)
    )
    corpus = load_conversations(conversations)
    train, unseen = split(corpus, chosen.data.holdout, chosen.schedule.seed)
    train, generator = train[:max_conversations], Generator(model, tokenizer)
    given = [public_phrases] if isinstance(public_phrases, str) else public_phrases
    public = tuple(dict.fromkeys([*given, *train[0].public_phrases]))
    detector = with_public(chosen.data.detector_spec, public)
    _check_generator(generator, train, options | {"detector": already_run(detector)})
    if work:
        settings |= {"the number of conversations": len(train), "detector": detector.name}
        keep_settings(work, settings | {"public_phrases": list(public)})
    if chosen.privacy.method not in ("none", "dpsgd") or chosen.privacy.audit:
        train = detected(train, detector, chosen.runtime.progress)

    labels = len({sentence.strategy for each in train for sentence in each.sentences}) > 1
    outcomes = labels and any(each.donation is not None for each in train)
    shares = {CLASSIFIER: 2 * labels, PERSONALISER: 2 * outcomes, _GENERATOR: 6}
    delta = chosen.privacy.delta or default_delta(count_units(train))
    budget = Budget(chosen, delta, shares, already_run(detector))
    parts, chats = [], [each.chat for each in train]
    if labels:
        strategies, chats = train_strategies(train, strategy_model, budget, donation_cap, work)
        parts.append(strategies)

    if any(each.guidelines for each in train):
        chats = with_guidelines(chats, train, detector, chosen)
        generator.model.config.knows_guidelines = True

    own = budget.options(_GENERATOR) | first_phase(options, batch_size=4) | {"task": "chat"}
    own |= {name: value for name, value in options.items() if name not in _OF_THE_BOT}
    if chosen.privacy.audit and unseen:
        own["eval_dataset"] = [
            each.chat for each in detected(unseen, detector, chosen.runtime.progress)
        ]
    folder = work and work / _GENERATOR
    result = fit(generator.model, chats, folder, tokenizer=generator.tokenizer, **own)
    if chosen.privacy.audit and result.audit is None:
        print("The audit was interrupted, and is lost; run `selectivedp audit`.", file=sys.stderr)

    bot = Chatbot(result.model, result.tokenizer, detector=detector)
    bot.generator.model.requires_grad_()  # merging an adapter leaves all frozen
    for part in parts:
        add_part(bot, part)
    notes = UNIT, *_earlier_notes(model), *[_LABELS] * labels, *[_OUTCOMES] * outcomes
    earlier = result.privacy.earlier_phases - len(budget.spent)
    bot.privacy = replace(
        result.privacy,
        notes=tuple(dict.fromkeys(notes)),
        unit_column=result.privacy.unit_column and "id",
        earlier_phases=earlier,
        evaluation=None,
    )
    bot.audit, name = result.audit, storable_name(chosen.data.detector_spec)
    bot.settings = Settings(
        name, public, (), chosen.data.holdout, chosen.schedule.seed, count_units(corpus)
    )
    if work:
        bot.write(work.parent)
        shutil.rmtree(work)
    return bot


def _checked(options: dict[str, Any], donation_cap: float, most: int | None) -> Options:
    refuse_unfit(options)
    if options.get("method", "jft") not in _METHODS:
        raise InputError(f"a bot's method must be one of {', '.join(_METHODS)}")
    if not 0 < donation_cap < math.inf:
        raise InputError(f"donation_cap must be a positive number, not {donation_cap}")
    if most is not None and most < 1:
        raise InputError(f"max_conversations must be at least 1, not {most}")
    return Options.of(options)


def _check_generator(
    generator: Generator, train: Sequence[Conversation], options: dict[str, Any]
) -> None:
    """It is trained last, so what its trainer would refuse is refused before any part is."""
    own = {name: value for name, value in options.items() if name not in ("holdout", "output_dir")}
    chats = [conversation.chat for conversation in train]
    JFTTrainer(cpu_copy(generator.model), chats, None, generator.tokenizer, task="chat", **own)


def _earlier_notes(model: Any) -> tuple[str, ...]:
    """What held for a bot that is being trained again still does."""
    report = PrivacyReport.find(model)
    return report.notes if report else ()
