"""From collected feedback to a retrained bot."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from selectivedp import InputError
from selectivedp.accounting import Mechanism
from selectivedp.detect import already_run
from selectivedp.files import StrPath
from selectivedp.models import cpu_copy, model_ledger
from selectivedp.options import Options
from selectivedp.progress import progress_bar
from selectivedp.records import Record, Source
from selectivedp.training import Budget, Fitted, Job, Series, load_job, named
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.conversation import Conversation
from selectivedp_dialog.data.load import count_units, how_read, to_learn_from, unit_column_of
from selectivedp_dialog.data.views import replaced, screened
from selectivedp_dialog.feedback.correction import Lesson, Teacher, last_learned, second_try
from selectivedp_dialog.feedback.satisfaction import rated_examples
from selectivedp_dialog.persuasion.planner import Strategies
from selectivedp_dialog.pipeline.encoders import PAIRS, SMALL_ENCODER, Classifier, public_embedder
from selectivedp_dialog.pipeline.generator import Generator
from selectivedp_dialog.training.director import train_director
from selectivedp_dialog.training.learning import learning, own_copy
from selectivedp_dialog.training.ledger import (
    RATINGS_UNPROTECTED,
    account,
    add_part,
    weights_changed,
)
from selectivedp_dialog.training.options import on_screened

CLASSIFIER = {"batch_size": 8, "num_train_epochs": 4, "learning_rate": 1e-4}
_WRITER = {"batch_size": 8, "num_train_epochs": 2, "learning_rate": 1e-4}
_CHAT = {"task": "chat", "pretrained_share": 0.0}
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
    output_dir: StrPath | None = None,
    resume: bool = False,
) -> Learned:
    """Label the unrated turns, correct the bad ones, and retrain the generator on the result.

    Every model learns by DP-SGD, which protects a unit's text and ratings with one `epsilon` that
    adds to the bot's.

    Args:
        bot: It is changed in place, once all steps are taken.
        feedback: Conversations with a reply rated 1 or 2, and one rated 4 or 5.
        epsilon: For the classifiers, the corrector and the retraining together.
        public_ratings: Whether to learn without noise instead, from the screened view. `missed`
            then becomes null, and the ratings are not protected.
        director: Whether to train DIRECTOR's head too, which needs `public_ratings`.
        classifier_model: The encoder that both classifiers start from.
        max_steps: A cap on each model's steps.
        seed: For new weights and for sampling; never for noise.
        progress: Whether to show progress bars.
        output_dir: A new or empty folder, for checkpoints and then for the bot.
        resume: Whether to continue the run that was interrupted there.

    Returns:
        Counts of what was learned from, which are outside the guarantee.
    """
    if director and not public_ratings:
        raise InputError("DIRECTOR's head learns without noise, so it needs public_ratings")
    options = Options().changed(
        method="dpsgd", epsilon=epsilon, max_steps=max_steps, seed=seed, progress=progress
    )
    given = to_learn_from(feedback, bot.settings)
    if {verdict for each in given for verdict in each.verdicts().values()} != {True, False}:
        raise InputError("learning needs a reply rated 1 or 2, and one rated 4 or 5")
    settings = options.fixed() | {
        "public_ratings": bool(public_ratings),
        "director": bool(director),
        **how_read(given),
        "whether there are corrections": any(each.corrections for each in given),
    }
    with learning(bot, "learn", settings, output_dir, resume) as series:
        if public_ratings:
            views = screened(given, bot.detector, progress=progress)
        else:  # the noise protects all of the text, so only stored masks are replaced
            views = [replaced(each, index) for index, each in enumerate(given)]
        trainer = _Trainer(bot, options, views, public_ratings, series)
        lessons = _lessons(trainer.teacher(classifier_model), views, seed, progress)
        retrained = trainer.retrained(lessons)
        entries, head = trainer.entries(), None
        if director:
            head = train_director(retrained, lessons, options, series)
            entries += model_ledger(retrained.model).entries[-1:]

        account(
            bot,
            entries,
            count_units(given),
            RATINGS_UNPROTECTED if public_ratings else _PROTECTED,
            unit_column=unit_column_of(given),
            lost_steps=series.lost_steps,
        )
        bot.generator.model.load_state_dict(retrained.model.state_dict())
        weights_changed(bot)
        if head is not None:
            add_part(bot, head)
    return _counts(given, lessons)


def _lessons(
    teacher: Teacher, views: Sequence[Conversation], seed: int, progress: bool
) -> list[Lesson]:
    lessons = []
    with progress_bar("Labelling and correcting", progress) as show:
        for index, view in enumerate(views):
            lessons.append(teacher.lesson(view, random.Random(f"{seed} {index}")))
            show(len(lessons), len(views))
    return lessons


def _counts(given: Sequence[Conversation], lessons: Sequence[Lesson]) -> Learned:
    rated = sum(len(each.verdicts()) for each in given)
    verdicts = [verdict for each in lessons for verdict in each.verdicts.values()]
    return Learned(
        rated=rated,
        labelled=len(verdicts) - rated,
        bad=verdicts.count(False),
        corrected=sum(len(each.corrections) for each in lessons),
    )


class _Trainer:
    """Trains JUICER's models in turn, on one budget. The bot stays as it is."""

    def __init__(
        self,
        bot: Chatbot,
        options: Options,
        views: Sequence[Conversation],
        is_public: bool,
        series: Series,
    ) -> None:
        self._bot, self._views, self._is_public, self._series = bot, views, is_public, series
        self._options = options.changed(detector=already_run(bot.detector))
        self._inherited: Sequence[Mechanism] = ()  # the training that the classifiers start from
        has_corrections = any(each.corrections for each in views)
        shares = {"satisfaction": 2, "reranker": 2, "corrector": has_corrections, "retraining": 5}
        self._budget = Budget(options.privacy, count_units(views), shares)

    def teacher(self, classifier_model: Any) -> Teacher:
        return Teacher(
            satisfaction=self._classifier("satisfaction", classifier_model, with_next=True),
            reranker=self._classifier("reranker", classifier_model, with_next=False),
            corrector=self._corrector(),
            embedder=public_embedder(SMALL_ENCODER),
        )

    def retrained(self, lessons: Sequence[Lesson]) -> Generator:
        """A copy of the generator. Every conversation stays a unit, even with nothing to learn."""
        records = [self._tagged(record) for lesson in lessons for record in lesson.records()]
        return self._writer("retraining", records)

    def entries(self) -> list[Mechanism]:
        """What the models so far add to the bot's ledger."""
        return [*named("classifiers' model", self._inherited), *self._budget.spent]

    def _classifier(self, name: str, model: Any, with_next: bool) -> Classifier:
        examples = [each for view in self._views for each in rated_examples(view, with_next)]
        job = self._job(name, own_copy(model), None, examples, PAIRS, CLASSIFIER)
        self._inherited = model_ledger(job.model).entries
        fitted = self._fit(name, job)
        return Classifier(fitted.model, fitted.tokenizer)

    def _corrector(self) -> Generator:
        """The generator itself, or a copy that has learned from the written corrections."""
        examples = [
            last_learned(second_try(view, turn), text, view.chat.unit)
            for view in self._views
            for turn, text in view.corrections.items()
        ]
        return self._writer("corrector", examples) if examples else self._bot.generator

    def _writer(self, name: str, records: list[Record]) -> Generator:
        model, tokenizer = cpu_copy(self._bot.generator.model), self._bot.generator.tokenizer
        fitted = self._fit(name, self._job(name, model, tokenizer, records, _CHAT, _WRITER))
        return Generator(fitted.model, fitted.tokenizer)

    def _job(
        self,
        name: str,
        model: Any,
        tokenizer: Any,
        records: list[Record],
        task: dict[str, Any],
        noise_free_schedule: dict[str, Any],
    ) -> Job:
        own = self._budget.options(name) | task
        if self._is_public:
            own |= noise_free_schedule | on_screened(records)
        return load_job(model, records, tokenizer=tokenizer, options=self._options.changed(**own))

    def _fit(self, name: str, job: Job) -> Fitted:
        fitted = self._series.fit(name, job)
        guarantee = fitted.guarantee
        self._budget.add(name, guarantee.phases[guarantee.earlier_phases :])
        return fitted

    def _tagged(self, chat: Record) -> Record:
        """A bot with strategies must go on seeing their tags, or it would forget them."""
        part = self._bot.part(Strategies)
        return part.classifier.tagged_chat(Conversation(chat)) if part else chat
