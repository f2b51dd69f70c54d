"""Training the imitator on a demonstrator's picks."""

from dataclasses import replace
from typing import Any

from selectivedp import InputError
from selectivedp.records import Record, Source, read_table
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.conversation import USER, chat_of
from selectivedp_dialog.mistakes.imitator import PASSED_OVER, PICKED, Imitator
from selectivedp_dialog.pipeline.encoders import PAIRS, SMALL_ENCODER, Classifier
from selectivedp_dialog.training.ledger import account, add_part, named
from selectivedp_dialog.training.runs import check_part_options, first_phase, fit

_ANSWERS = dict.fromkeys(("true", "yes", "1"), PICKED) | dict.fromkeys(
    ("false", "no", "0"), PASSED_OVER
)
_PICKS = "The demonstrator's picks are public."


def imitate(
    bot: Chatbot, demonstrations: Source, model: Any = SMALL_ENCODER, **options: Any
) -> None:
    """Give the bot an `Imitator`. `options` are `JFTTrainer`'s, and its epsilon adds to the bot's.

    Each row has a `conversation` id, the user's `message`, a `reply`, and whether it was `picked`.
    """
    check_part_options(options)
    examples = read_demonstrations(demonstrations)
    usual = first_phase(options, batch_size=1, num_train_epochs=6, learning_rate=1e-4)
    options = PAIRS | usual | {"detector": bot.detector} | options
    result = fit(model, examples, **options)
    account(bot, named(Imitator.name, result.privacy.phases), result.privacy.units, _PICKS)
    add_part(bot, Imitator(Classifier(result.model, result.tokenizer)))


def read_demonstrations(source: Source) -> list[Record]:
    examples = []
    for row in read_table(source, "reply"):
        if (label := _ANSWERS.get(row.name("picked").lower())) is None:
            raise InputError(f"{row.place}: picked must be true or false")
        pair = chat_of([(USER, row.text("message")), (USER, row.text("reply"))])
        examples.append(replace(pair, unit=row.name("conversation"), label=label))
    return examples
