"""Finding AutoReply's replies from a few rated turns."""

import random

import torch

from selectivedp import InputError
from selectivedp.accounting import Mechanism
from selectivedp.records import Source
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.load import count_units, load_conversations
from selectivedp_dialog.data.views import screened
from selectivedp_dialog.mistakes.autoreply import AutoReply, as_listener, search
from selectivedp_dialog.pipeline.prefix import Prefix
from selectivedp_dialog.training.ledger import RATINGS_UNPROTECTED, account, add_part

FEWEST = 5


@torch.no_grad()
def search_replies(
    bot: Chatbot, conversations: Source, *, examples: int = 50, seed: int = 0, progress: bool = True
) -> list[str]:
    """Give the bot an `AutoReply` filter from up to `examples` bad and as many good turns.

    The search has no noise, so it reads the screened view. Returns the replies that it found.
    """
    rated = load_conversations(conversations)
    chosen = {}
    for good in (False, True):
        places = [(i, t) for i, c in enumerate(rated) for t, v in c.verdicts().items() if v == good]
        if min(len(places), examples) < FEWEST:
            kind = "rated 4 or 5" if good else "rated 1 or 2"
            raise InputError(
                f"the search needs {FEWEST} replies {kind}, not {min(len(places), examples)}"
            )
        chosen[good] = random.Random(seed).sample(places, min(examples, len(places)))
    used = sorted({index for places in chosen.values() for index, _ in places})
    views = screened([rated[index] for index in used], bot.detector, progress=progress)
    messages = {index: view.messages() for index, view in zip(used, views, strict=True)}

    def read(index: int, turn: int) -> Prefix:
        own = messages[index]
        return next(as_listener(bot.generator, own[:turn], [own[turn].content]))

    bad, fine = ([read(*place) for place in places] for places in chosen.values())
    part = AutoReply.fit(search(bot.generator, bad, fine), fine)
    entry = Mechanism(f"{part.name}: search", "screened", 1.0, 0.0, 1)
    account(bot, [entry], count_units(views), RATINGS_UNPROTECTED)
    add_part(bot, part)
    return [text.strip() for text in bot.generator.tokenizer.batch_decode(part.replies)]
