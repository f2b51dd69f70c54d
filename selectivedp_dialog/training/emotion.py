"""Building the store of examples, and training Emo-HRED."""

from collections.abc import Sequence
from typing import Any

import torch

from selectivedp import RecurrentLM
from selectivedp.accounting import Mechanism
from selectivedp.detect import already_run
from selectivedp.records import Record, Source
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.conversation import Conversation
from selectivedp_dialog.data.load import count_units, to_learn_from
from selectivedp_dialog.data.views import detected, replaced, screened
from selectivedp_dialog.emotion.estimator import Emotions
from selectivedp_dialog.emotion.examples import Examples, triples
from selectivedp_dialog.emotion.hred import Hred, hred_tokenizer, with_emotions
from selectivedp_dialog.emotion.part import HredReplies, PositiveExamples
from selectivedp_dialog.training.ledger import account, add_part, named
from selectivedp_dialog.training.runs import fit, on_screened

VOCABULARY = 2048
FINE_TUNING: dict[str, Any] = {
    "task": "chat",
    "num_train_epochs": 2,
    "learning_rate": 2e-3,
    "pretrained_share": 0,
}
_STORED = "The bot holds screened turns of the conversations word for word, and may say them."
_TAGS = "Each turn's emotion is public, and is read from redacted text that is not screened."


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
    given, emotions = to_learn_from(conversations, bot.settings), emotions or Emotions.default()
    progress = options.get("progress", True)
    views = screened(given, bot.detector, progress=progress)
    examples = Examples(triples(views), emotions)
    entries = [Mechanism(f"{PositiveExamples.name}: store", "screened", 1.0, 0.0, 1)]
    parts: list[Any] = [PositiveExamples(examples)]
    if hred:
        model, tokenizer = new_hred(seed=options.get("seed", 0))
        own: dict[str, Any] = {"tokenizer": tokenizer, "detector": already_run(bot.detector)}
        chats = emotion_chats(detected(given, bot.detector, progress), emotions)
        options.setdefault("method", "selective-dpsgd")
        fit(model, chats, **own | options)
        model.network.train_selectively()
        chats = emotion_chats(examples.positive_corpus(views), emotions)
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


def emotion_chats(conversations: Sequence[Conversation], emotions: Emotions) -> list[Record]:
    """The chats, tagged with the emotions of their redacted views."""
    return [
        with_emotions(each.chat, [m.content for m in replaced(each, index).messages()], emotions)
        for index, each in enumerate(conversations)
    ]
