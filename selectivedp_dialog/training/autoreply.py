"""Finding AutoReply's replies from a few rated turns."""

import random

import torch

from selectivedp import InputError
from selectivedp.accounting import Mechanism
from selectivedp.records import Source
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.load import count_units, to_learn_from
from selectivedp_dialog.data.views import screened_at
from selectivedp_dialog.mistakes.autoreply import AutoReply, as_listener, search
from selectivedp_dialog.training.ledger import RATINGS_UNPROTECTED, account, add_part

FEWEST = 5


@torch.no_grad()
def search_replies(
    bot: Chatbot, conversations: Source, *, examples: int = 50, seed: int = 0, progress: bool = True
) -> list[str]:
    """Give the bot an `AutoReply` filter from up to `examples` bad and as many good turns.

    The search has no noise, so it reads the screened view. Returns the replies that it found.
    """
    rated = to_learn_from(conversations, bot.settings)
    chosen = {}
    for good in (False, True):
        places = [(i, t) for i, c in enumerate(rated) for t, v in c.verdicts().items() if v == good]
        if min(len(places), examples) < FEWEST:
            kind = "rated 4 or 5" if good else "rated 1 or 2"
            raise InputError(
                f"the search needs {FEWEST} replies {kind}, not {min(len(places), examples)}"
            )
        chosen[good] = random.Random(seed).sample(places, min(examples, len(places)))
    places = chosen[False] + chosen[True]
    prefixes = [
        next(as_listener(bot.generator, context, [reply.content]))
        for *context, reply in screened_at(rated, places, bot.detector, progress)
    ]
    bad, fine = prefixes[: len(chosen[False])], prefixes[len(chosen[False]) :]
    part = AutoReply.fit(search(bot.generator, bad, fine), fine)
    entry = Mechanism(f"{part.name}: search", "screened", 1.0, 0.0, 1)
    account(bot, [entry], count_units(rated), RATINGS_UNPROTECTED)
    add_part(bot, part)
    return [text.strip() for text in bot.generator.tokenizer.batch_decode(part.replies)]
