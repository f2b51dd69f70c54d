"""Building the store of examples, and training Emo-HRED."""

from collections.abc import Sequence
from typing import Any

import torch

from selectivedp import InputError, RecurrentLM
from selectivedp.accounting import Mechanism
from selectivedp.detect import already_run
from selectivedp.records import Record, Source
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.conversation import Conversation
from selectivedp_dialog.data.load import count_units, to_learn_from
from selectivedp_dialog.data.views import detected, screened
from selectivedp_dialog.emotion.estimator import Emotions
from selectivedp_dialog.emotion.examples import Examples, triples
from selectivedp_dialog.emotion.hred import Hred, hred_tokenizer, with_emotions
from selectivedp_dialog.emotion.part import HredReplies, PositiveExamples
from selectivedp_dialog.training.ledger import account, add_part, named
from selectivedp_dialog.training.runs import check_part_options, fit, on_screened

VOCABULARY = 2048
FINE_TUNING: dict[str, Any] = {
    "task": "chat",
    "num_train_epochs": 2,
    "learning_rate": 2e-3,
    "pretrained_share": 0,
}
_STORED = "The bot holds screened turns of the conversations word for word, and may say them."
_TAGS = "Each turn's emotion is public, and is read from the screened text."


def learn_emotion(
    bot: Chatbot,
    conversations: Source,
    *,
    emotions: Emotions | None = None,
    hred: bool = False,
    **options: Any,
) -> None:
    """Give the bot `PositiveExamples` from the screened conversations.

    With `hred`, also pre-train an Emo-HRED on them by Selective-DPSGD, with `JFTTrainer`'s
    `options`, and fine-tune its emotion-affected parts on the positive corpus.
    """
    check_part_options(options)
    if options.get("missed_epsilon"):
        raise InputError(
            "missed_epsilon cannot be met, since screened turns are stored as they are"
        )
    given, emotions = to_learn_from(conversations, bot.settings), emotions or Emotions.default()
    progress = options.get("progress", True)
    given = detected([Conversation(each.chat) for each in given], bot.detector, progress)
    views = screened(given, already_run(bot.detector), progress=progress)
    examples = Examples(triples(views), emotions)
    entries = [Mechanism(f"{PositiveExamples.name}: store", "screened", 1.0, 0.0, 1)]
    parts: list[Any] = [PositiveExamples(examples)]
    if hred:
        model, tokenizer = new_hred(seed=options.get("seed", 0))
        own: dict[str, Any] = {"tokenizer": tokenizer, "detector": already_run(bot.detector)}
        chats = _tagged_chats(given, views, emotions)
        options.setdefault("method", "selective-dpsgd")
        fit(model, chats, **own | options)
        model.network.train_selectively()
        positive = examples.positive_corpus(views)
        chats = _tagged_chats(positive, positive, emotions)
        shared = {
            name: options[name] for name in options.keys() & {"max_steps", "seed", "progress"}
        }
        result = fit(model, chats, **own | FINE_TUNING | on_screened(chats) | shared)
        entries += named(HredReplies.name, result.privacy.phases)
        parts.append(HredReplies(model, tokenizer))
    account(bot, entries, count_units(given), _STORED, *[_TAGS] * hred)
    for part in parts:
        add_part(bot, part)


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
