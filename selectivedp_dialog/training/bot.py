"""From conversations to a private bot."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from selectivedp import InputError
from selectivedp.accounting import default_delta
from selectivedp.detect import already_run
from selectivedp.files import require_unused
from selectivedp.records import Source
from selectivedp.training import Options
from selectivedp_dialog.chatbot import Chatbot, with_public
from selectivedp_dialog.data.load import count_units, load_conversations, split
from selectivedp_dialog.data.views import detected
from selectivedp_dialog.persuasion.personaliser import DONATION_CAP
from selectivedp_dialog.pipeline.encoders import SMALL_ENCODER
from selectivedp_dialog.pipeline.generator import Generator
from selectivedp_dialog.storage import Settings
from selectivedp_dialog.training import guidelines
from selectivedp_dialog.training.budget import Budget
from selectivedp_dialog.training.ledger import UNIT
from selectivedp_dialog.training.persuasion import CLASSIFIER, PERSONALISER, train_strategies
from selectivedp_dialog.training.runs import first_phase, fit

DEFAULT_MODEL = "distilbert/distilgpt2"
_UNFINISHED, _GENERATOR = "unfinished-bot", "generator"
_METHODS = ("jft", "dpsgd", "redacted", "none")
_OF_THE_BOT = ("detector", "holdout", "output_dir", "epsilon", "delta", "missed_epsilon")
_NOT_FOR_BOTS = {"task", "spans", "spent", "screened_dataset", "labelled_sample", "miss_rate"}
_NOT_FOR_BOTS |= {"text_column", "unit_column", "secret_columns"}

_LABELS = "Each sentence's strategy label is public."
_OUTCOMES = "Traits and donations entered one sum, which the ledger lists under the personaliser."


def train_bot(
    conversations: Source,
    model: Any = DEFAULT_MODEL,
    tokenizer: Any = None,
    *,
    public_phrases: Sequence[str] = (),
    strategy_model: Any = SMALL_ENCODER,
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
    work = None if chosen.output_dir is None else _work_folder(Path(chosen.output_dir), resume)
    train, unseen = split(load_conversations(conversations), chosen.holdout, chosen.seed)
    train, generator = train[:max_conversations], Generator(model, tokenizer)
    given = [public_phrases] if isinstance(public_phrases, str) else public_phrases
    public = tuple(dict.fromkeys([*given, *train[0].public_phrases]))
    detector = with_public(chosen.detector_spec, public)
    if chosen.method not in ("none", "dpsgd") or chosen.audit:
        train = detected(train, detector, chosen.progress)

    labels = len({sentence.strategy for each in train for sentence in each.sentences}) > 1
    outcomes = labels and any(each.donation is not None for each in train)
    shares = {CLASSIFIER: 2 * labels, PERSONALISER: 2 * outcomes, _GENERATOR: 6}
    delta = chosen.delta or default_delta(count_units(train))
    budget = Budget(chosen, delta, shares, already_run(detector))
    parts, chats = [], [each.chat for each in train]
    if labels:
        strategies, chats = train_strategies(train, strategy_model, budget, donation_cap, work)
        parts.append(strategies)

    if guided := any(each.guidelines for each in train):
        chats = guidelines.with_guidelines(chats, train, chosen.seed)
        generator.model.config.knows_guidelines = True

    own = budget.options(_GENERATOR) | first_phase(options, batch_size=4) | {"task": "chat"}
    own |= {name: value for name, value in options.items() if name not in _OF_THE_BOT}
    if chosen.audit and unseen:
        own["eval_dataset"] = [each.chat for each in detected(unseen, detector, chosen.progress)]
    folder = work and work / _GENERATOR
    result = fit(generator.model, chats, folder, tokenizer=generator.tokenizer, **own)

    bot = Chatbot(result.model, result.tokenizer, detector=detector, parts=parts)
    notes = (UNIT, *[_LABELS] * labels, *[_OUTCOMES] * outcomes, *[guidelines.PUBLIC] * guided)
    earlier = result.privacy.earlier_phases - len(budget.spent)
    bot.privacy = replace(result.privacy, notes=notes, earlier_phases=earlier, evaluation=None)
    bot.audit, name = result.audit, chosen.detector_spec
    built_in = name if isinstance(name, str) and ":" not in name else None
    bot.settings = Settings(built_in, public, (), chosen.holdout, chosen.seed)
    if work:
        bot.write(work.parent)
        shutil.rmtree(work)
    return bot


def _checked(options: dict[str, Any], donation_cap: float, most: int | None) -> Options:
    if unfit := options.keys() & _NOT_FOR_BOTS:
        raise InputError(f"{min(unfit)} does not apply to a bot")
    if options.get("method", "jft") not in _METHODS:
        raise InputError(f"a bot's method must be one of {', '.join(_METHODS)}")
    if not 0 < donation_cap < math.inf:
        raise InputError(f"donation_cap must be a positive number, not {donation_cap}")
    if most is not None and most < 1:
        raise InputError(f"max_conversations must be at least 1, not {most}")
    return Options(**options)


def _work_folder(folder: Path, resume: bool) -> Path:
    """Where the parts' checkpoints and ledgers stay until the bot is whole."""
    if not any((folder / _UNFINISHED).glob("*")):
        if (folder / _UNFINISHED).is_dir():  # a try that ended before its first step
            (folder / _UNFINISHED).rmdir()
        require_unused(folder)
    elif not resume:
        raise InputError(
            f"{folder} holds an unfinished bot; continue it with --resume (resume=True), "
            "or choose another output"
        )
    return folder / _UNFINISHED
