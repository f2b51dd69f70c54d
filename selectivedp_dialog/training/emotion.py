"""Building the store of examples, and training Emo-HRED."""

from collections.abc import Sequence
from typing import Any

import torch

from selectivedp import InputError, RecurrentLM
from selectivedp.accounting import Mechanism
from selectivedp.detect import already_run
from selectivedp.files import StrPath
from selectivedp.options import Options
from selectivedp.records import Record, Source
from selectivedp.training import Fitted, Series, load_job, named
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.conversation import Conversation
from selectivedp_dialog.data.load import count_units, how_read, to_learn_from, unit_column_of
from selectivedp_dialog.data.views import detected, screened
from selectivedp_dialog.emotion.estimator import Emotions
from selectivedp_dialog.emotion.examples import Examples, triples
from selectivedp_dialog.emotion.hred import Hred, hred_tokenizer, with_emotions
from selectivedp_dialog.emotion.part import HredReplies, PositiveExamples
from selectivedp_dialog.pipeline.parts import SavedPart
from selectivedp_dialog.training.learning import digest, learning
from selectivedp_dialog.training.ledger import account, add_part
from selectivedp_dialog.training.options import on_screened, part_options

VOCABULARY = 2048
FINE_TUNING: dict[str, Any] = {
    "task": "chat",
    "num_train_epochs": 2,
    "learning_rate": 2e-3,
    "pretrained_share": 0,
}
_IN_BOTH_RUNS = ("detector", "max_steps", "seed", "progress")
_STORED = "The bot holds screened turns of the conversations word for word, and may say them."
_TAGS = "Each turn's emotion is public, and is read from the screened text."


def learn_emotion(
    bot: Chatbot,
    conversations: Source,
    *,
    emotions: Emotions | None = None,
    hred: bool = False,
    output_dir: StrPath | None = None,
    resume: bool = False,
    **options: Any,
) -> None:
    """Give the bot `PositiveExamples`: replies after which the user's mood rose.

    The bot stores screened turns word for word. That adds nothing to the epsilon for detected
    secrets, and `missed` becomes null. The `epsilon` of an Emo-HRED adds to the bot's.

    Args:
        bot: It is changed in place, once all steps are taken.
        conversations: As for `load_conversations`. They are read as in the bot's training.
        emotions: What estimates valence and arousal; by default `Emotions.default()`.
        hred: Whether to pre-train an Emo-HRED too, by Selective-DPSGD, and to fine-tune its
            emotion-affected parts on the selected replies.
        output_dir: A new or empty folder, for checkpoints and then for the bot.
        resume: Whether to continue the run that was interrupted there.
        options: `JFTTrainer`'s, for that pre-training.
    """
    chosen = part_options({"method": "selective-dpsgd"}, options)
    if chosen.privacy.missed_epsilon is not None:
        raise InputError(
            "missed_epsilon cannot be met, since screened turns are stored as they are"
        )
    given = to_learn_from(conversations, bot.settings)
    emotions = emotions or Emotions.default()
    settings = chosen.fixed() | {
        "hred": bool(hred),
        "the estimator of emotions": digest([emotions.weights]),
        **how_read(given),
    }
    with learning(bot, "emotion", settings, output_dir, resume) as series:
        progress, detector = chosen.runtime.progress, already_run(bot.detector)
        marked = detected([Conversation(each.chat) for each in given], bot.detector, progress)
        views = screened(marked, detector, progress=progress)
        examples = Examples(triples(views), emotions)
        parts: list[SavedPart] = [PositiveExamples(examples)]
        entries = [Mechanism(f"{PositiveExamples.name}: store", "screened", 1.0, 0.0, 1)]
        notes = [_STORED]
        if hred:
            fitted = _train_hred(marked, views, examples, chosen.changed(detector=detector), series)
            parts.append(HredReplies(fitted.model, fitted.tokenizer))
            entries += named(HredReplies.name, fitted.guarantee.phases)
            notes.append(_TAGS)

        account(
            bot,
            entries,
            count_units(given),
            *notes,
            unit_column=unit_column_of(given),
            lost_steps=series.lost_steps,
        )
        for part in parts:
            add_part(bot, part)


def _train_hred(
    conversations: Sequence[Conversation],
    views: Sequence[Conversation],
    examples: Examples,
    options: Options,
    series: Series,
) -> Fitted:
    """Pre-train on the conversations, then fine-tune on the positive corpus of their `views`."""
    model, tokenizer = new_hred(seed=options.schedule.seed)
    chats = _tagged_chats(conversations, views, examples.emotions)
    series.fit("pre-training", load_job(model, chats, tokenizer=tokenizer, options=options))

    model.network.train_selectively()
    positive = examples.positive_corpus(views)
    chats = _tagged_chats(positive, positive, examples.emotions)
    shared = {name: options.keywords()[name] for name in _IN_BOTH_RUNS}
    options = Options.of(FINE_TUNING | on_screened(chats) | shared)
    return series.fit("fine-tuning", load_job(model, chats, tokenizer=tokenizer, options=options))


def new_hred(emotion: bool = True, seed: int = 0) -> tuple[Any, Any]:
    """An untrained model, and its tokenizer."""
    tokenizer = hred_tokenizer(VOCABULARY)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return RecurrentLM(Hred(tokenizer, emotion=emotion)), tokenizer


def _tagged_chats(
    conversations: Sequence[Conversation], views: Sequence[Conversation], emotions: Emotions
) -> list[Record]:
    """The chats, tagged with the emotions of their screened views."""
    return [
        with_emotions(each.chat, [message.content for message in view.messages()], emotions)
        for each, view in zip(conversations, views, strict=True)
    ]
