"""From conversations to a private bot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from selectivedp import InputError, PrivacyReport
from selectivedp.accounting import Guarantee, RunColumns
from selectivedp.detect import Detector, already_run
from selectivedp.options import Options
from selectivedp.records import Record, Source
from selectivedp.training import (
    Budget,
    Job,
    Series,
    audit,
    brings_spans,
    load_job,
    open_series,
    readied,
)
from selectivedp_dialog.chatbot import Chatbot, with_public
from selectivedp_dialog.data.conversation import Conversation
from selectivedp_dialog.data.load import count_units, load_conversations, split, unit_column_of
from selectivedp_dialog.data.views import detected
from selectivedp_dialog.persuasion.personaliser import DONATION_CAP
from selectivedp_dialog.pipeline.generator import Generator
from selectivedp_dialog.storage import UNFINISHED, Settings, storable_name
from selectivedp_dialog.training.guidelines import with_guidelines
from selectivedp_dialog.training.ledger import add_part, unit_note
from selectivedp_dialog.training.options import bot_options, with_noise_free_schedule
from selectivedp_dialog.training.persuasion import CLASSIFIER, PERSONALISER, train_strategies

DEFAULT_MODEL = "distilbert/distilgpt2"
STRATEGY_MODEL = "distilbert/distilroberta-base"
_GENERATOR = "generator"
# The conversations are read and split before any part gets them.
_APPLIED_ALREADY = {"unit_column": None, "secret_columns": (), "holdout": 0.0, "output_dir": None}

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

    By default, the values of the detected secrets in any one conversation are protected with
    epsilon 3, over all parts together, and so are its traits and donation. Strategy labels are
    public. The bot's `privacy` is the report.

    Args:
        conversations: As for `load_conversations`.
        model: The generator: a causal model's name, folder or object.
        tokenizer: By default the model's own.
        public_phrases: Text that is never taken for a secret, such as your organisation's name.
        strategy_model: The encoder that the strategy classifier starts from.
        donation_cap: Larger donations count as this.
        max_conversations: Train on the first so many only.
        resume: Whether to continue the run that was interrupted in `output_dir`.
        options: `JFTTrainer`'s, such as `epsilon` and `output_dir`. The bot remembers `detector`,
            `holdout`, `unit_column` and `secret_columns` for what it learns later.
    """
    chosen = bot_options(options)
    if not 0 < donation_cap < math.inf:
        raise InputError(f"donation_cap must be a positive number, not {donation_cap}")
    if max_conversations is not None and max_conversations < 1:
        raise InputError(f"max_conversations must be at least 1, not {max_conversations}")
    data, seed = chosen.data, chosen.schedule.seed
    corpus = load_conversations(
        conversations, unit_column=data.unit_column, secret_columns=data.secret_columns
    )
    train, unseen = split(corpus, data.holdout, seed)
    train = train[:max_conversations]
    given = [public_phrases] if isinstance(public_phrases, str) else public_phrases
    public = tuple(dict.fromkeys([*given, *train[0].public_phrases]))
    detector = with_public(data.detector_spec, public)

    training = _Training(
        generator=Generator(model, tokenizer),
        detector=detector,
        options=chosen.changed(detector=already_run(detector), task="chat", **_APPLIED_ALREADY),
        secret_columns=tuple(data.secret_columns),
        strategy_model=strategy_model,
        donation_cap=donation_cap,
        earlier=PrivacyReport.find(model),
    )
    # The generator is trained last, so what it would refuse is refused before any part is trained.
    checked = training.generator_job([each.chat for each in train])
    repeated = chosen.fixed() | {
        "donation_cap": float(donation_cap),
        "max_conversations": max_conversations,
        "the number of conversations": len(train),
        "detector": detector.name,
        "public_phrases": list(public),
    }
    with open_series(chosen.runtime.output_dir, repeated, resume, UNFINISHED) as series:
        bot = training.run(train, unseen, checked, series)
        bot.settings = Settings(
            detector=storable_name(data.detector_spec),
            public_phrases=public,
            holdout=data.holdout,
            seed=seed,
            units=count_units(corpus),
            unit_column=unit_column_of(corpus) or data.unit_column,
            secret_columns=tuple(data.secret_columns),
        )
        if series.output is not None:
            bot.write(series.output)
    return bot


@dataclass(frozen=True, repr=False)
class _Training:
    """Trains a bot's parts in turn, on one budget.

    Attributes:
        options: For data that has been read, split and marked by `detector` already.
        earlier: The report of a generator that has been trained before.
    """

    generator: Generator
    detector: Detector
    options: Options
    secret_columns: tuple[str, ...]
    strategy_model: Any
    donation_cap: float
    earlier: Guarantee | None

    def generator_job(
        self, chats: list[Record], unseen: list[Record] | None = None, **changes: Any
    ) -> Job:
        generator, options = self.generator, self.options.changed(**changes)
        job = load_job(generator.model, chats, unseen, generator.tokenizer, options)
        return with_noise_free_schedule(job, batch_size=4)

    def run(
        self, train: list[Conversation], unseen: list[Conversation], checked: Job, series: Series
    ) -> Chatbot:
        """`checked` is the generator's job on the conversations as they were read."""
        options, progress = self.options, self.options.runtime.progress
        is_detected = checked.redacts or options.privacy.audit
        if is_detected:
            train = detected(train, self.detector, progress)
        has_labels = len({sentence.strategy for each in train for sentence in each.sentences}) > 1
        has_outcomes = has_labels and any(each.donation is not None for each in train)
        shares = {CLASSIFIER: 2 * has_labels, PERSONALISER: 2 * has_outcomes, _GENERATOR: 6}
        budget = Budget(options.privacy, count_units(train), shares)

        strategies, chats = None, [each.chat for each in train]
        if has_labels:
            strategies, chats = train_strategies(
                train, self.strategy_model, options, budget, self.donation_cap, series
            )
        if any(each.guidelines for each in train):
            chats = with_guidelines(chats, train, self.detector, options, checked.plan())
            self.generator.model.config.knows_guidelines = True
        to_audit = None
        if options.privacy.audit and unseen:
            to_audit = [each.chat for each in detected(unseen, self.detector, progress)]
        own = budget.options(_GENERATOR)
        if not is_detected:  # the core then surveys the text for secrets that recur
            own["detector"] = self.detector
        job = readied(self.generator_job(chats, to_audit, **own))
        fitted = series.fit(_GENERATOR, job)

        bot = Chatbot(fitted.model, fitted.tokenizer, detector=self.detector)
        bot.audit = audit(job, fitted) if fitted.canaries else None
        bot.generator.model.requires_grad_()  # merging an adapter leaves all frozen
        if strategies is not None:
            add_part(bot, strategies)
        column, guarantee = unit_column_of(train), fitted.guarantee
        notes = [unit_note(column), *(self.earlier.notes if self.earlier else ())]
        if has_labels:
            notes.append(_LABELS)
        if has_outcomes:
            notes.append(_OUTCOMES)
        as_read = replace(checked, columns=replace(checked.columns, secrets=self.secret_columns))
        bot.privacy = replace(
            PrivacyReport.of(guarantee),
            notes=tuple(dict.fromkeys(notes)),
            unit_column=column or ("id" if guarantee.unit_column else None),
            columns=RunColumns(secrets=self.secret_columns),
            supplied_spans=brings_spans(as_read),
            earlier_phases=guarantee.earlier_phases - len(budget.spent),
            lost_steps=series.lost_steps,
            evaluation=None,
        )
        return bot
