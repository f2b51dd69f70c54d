"""From collected feedback to a retrained bot."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch.nn import Module

from selectivedp import InputError, TrainResult
from selectivedp.accounting import Ledger, Mechanism, default_delta
from selectivedp.detect import already_run
from selectivedp.models import cpu_copy, model_ledger, set_model_ledger
from selectivedp.options import Options
from selectivedp.progress import progress_bar
from selectivedp.records import Record, Source
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.conversation import Conversation
from selectivedp_dialog.data.load import count_units, to_learn_from
from selectivedp_dialog.data.views import replaced, screened
from selectivedp_dialog.feedback.correction import Lesson, Teacher, last_learned, second_try
from selectivedp_dialog.feedback.satisfaction import rated_examples
from selectivedp_dialog.persuasion.planner import Strategies
from selectivedp_dialog.pipeline.encoders import PAIRS, SMALL_ENCODER, Classifier, public_embedder
from selectivedp_dialog.pipeline.generator import Generator
from selectivedp_dialog.training.budget import Budget
from selectivedp_dialog.training.director import train_director
from selectivedp_dialog.training.ledger import (
    RATINGS_UNPROTECTED,
    account,
    add_part,
    named,
    weights_changed,
)
from selectivedp_dialog.training.runs import fit, on_screened

CLASSIFIER = {"batch_size": 8, "num_train_epochs": 4, "learning_rate": 1e-4}
_WRITER = {"batch_size": 8, "num_train_epochs": 2, "learning_rate": 1e-4}
_PROTECTED = (
    "Feedback was learned from with noise, ratings included. How many conversations have a good or "
    "bad rating, how many a correction, and that both kinds of rating occur, is public."
)


@dataclass(frozen=True)
class Learned:
    """Counts of the bot's turns. They carry no noise, and are never saved."""

    rated: int
    labelled: int
    bad: int
    corrected: int

    def __str__(self) -> str:
        return (
            f"{self.rated:,} replies were rated and {self.labelled:,} labelled by the classifier. "
            f"Of {self.bad:,} bad ones, {self.corrected:,} were corrected and the rest left out. "
            "These counts have no noise, and are outside the guarantee."
        )


def learn_from_feedback(
    bot: Chatbot,
    feedback: Source,
    *,
    epsilon: float = 3.0,
    public_ratings: bool = False,
    director: bool = False,
    classifier_model: Any = SMALL_ENCODER,
    max_steps: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Learned:
    """Label the unrated turns, correct the bad ones, and retrain the generator on the result.

    Every model learns by DP-SGD, within one `epsilon` that adds to the bot's. With
    `public_ratings` they learn without noise, from the screened view.
    """
    if director and not public_ratings:
        raise InputError("DIRECTOR's head learns without noise, so it needs public_ratings")
    options = Options.of(
        {
            "method": "dpsgd",
            "epsilon": epsilon,
            "max_steps": max_steps,
            "seed": seed,
            "progress": progress,
        }
    )
    given = to_learn_from(feedback, bot.settings)
    if {verdict for each in given for verdict in each.verdicts().values()} != {True, False}:
        raise InputError("learning needs a reply rated 1 or 2, and one rated 4 or 5")
    if public_ratings:
        views = screened(given, bot.detector, progress=progress)
    else:  # the noise protects all of the text, so only stored masks are replaced
        views = [replaced(each, index) for index, each in enumerate(given)]
    trainer = _Trainer(bot, options, views, public_ratings)
    teacher = Teacher(
        trainer.classifier("satisfaction", classifier_model, with_next=True),
        trainer.classifier("reranker", classifier_model, with_next=False),
        trainer.corrector(),
        public_embedder(SMALL_ENCODER),
    )
    lessons = []
    with progress_bar("Labelling and correcting", progress) as show:
        for index, view in enumerate(views):
            lessons.append(teacher.lesson(view, random.Random(f"{seed} {index}")))
            show(len(lessons), len(views))
    trainer.retrain(lessons)
    try:
        if director:
            add_part(bot, train_director(bot.generator, lessons, seed, progress))
    finally:
        account(bot, [], count_units(views), RATINGS_UNPROTECTED if public_ratings else _PROTECTED)
    rated = sum(len(each.verdicts()) for each in given)
    verdicts = [verdict for each in lessons for verdict in each.verdicts.values()]
    corrected = sum(len(each.corrections) for each in lessons)
    return Learned(rated, len(verdicts) - rated, verdicts.count(False), corrected)


class _Trainer:
    """Trains JUICER's models in turn, on one budget."""

    def __init__(
        self, bot: Chatbot, options: Options, views: Sequence[Conversation], is_public: bool
    ) -> None:
        self._bot, self._views, self._is_public = bot, views, is_public
        self._inherited: Sequence[Mechanism] = ()  # the training that the classifiers start from
        written = any(each.corrections for each in views)
        shares = {"satisfaction": 2, "reranker": 2, "corrector": written, "retraining": 5}
        delta = default_delta(count_units(views))
        self._budget = Budget(options, delta, shares, already_run(bot.detector))

    def classifier(self, name: str, model: Any, with_next: bool) -> Classifier:
        examples = [e for view in self._views for e in rated_examples(view, with_next)]
        own, shared = (
            cpu_copy(model) if isinstance(model, Module) else model,
            len(self._budget.spent),
        )
        result = self._fit(name, own, examples, CLASSIFIER, **PAIRS)
        self._inherited = result.privacy.phases[: result.privacy.earlier_phases - shared]
        return Classifier(result.model, result.tokenizer)

    def corrector(self) -> Generator:
        """The generator itself, or a copy that has learned from the written corrections."""
        examples = [
            last_learned(second_try(view, turn), text, view.chat.unit)
            for view in self._views
            for turn, text in view.corrections.items()
        ]
        return self._writer("corrector", examples) if examples else self._bot.generator

    def retrain(self, lessons: Sequence[Lesson]) -> None:
        """Every conversation stays a unit, even one with nothing to learn."""
        records = [self._tagged(record) for lesson in lessons for record in lesson.records()]
        trained, model = self._writer("retraining", records).model, self._bot.generator.model
        added = [*named("classifiers' model", self._inherited), *self._budget.spent]
        set_model_ledger(model, Ledger([*model_ledger(model).entries, *added]))
        model.load_state_dict(trained.state_dict())
        weights_changed(self._bot)

    def _writer(self, name: str, records: list[Record]) -> Generator:
        generator = self._bot.generator
        fixed = {"tokenizer": generator.tokenizer, "task": "chat", "pretrained_share": 0.0}
        result = self._fit(name, cpu_copy(generator.model), records, _WRITER, **fixed)
        return Generator(result.model, result.tokenizer)

    def _fit(
        self, name: str, model: Any, records: list[Record], noise_free: dict[str, Any], **fixed: Any
    ) -> TrainResult:
        options = self._budget.options(name) | fixed
        if self._is_public:
            options |= noise_free | on_screened(records)
        result = fit(model, records, **options)
        self._budget.add(name, result.privacy.phases[result.privacy.earlier_phases :])
        return result

    def _tagged(self, chat: Record) -> Record:
        """A bot with strategies must go on seeing their tags, or it would forget them."""
        part = self._bot.part(Strategies)
        return part.classifier.tagged_chat(Conversation(chat)) if part else chat
