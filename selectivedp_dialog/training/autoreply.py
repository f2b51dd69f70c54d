"""Finding AutoReply's replies from a few rated turns."""

import random
from collections.abc import Sequence

import torch

from selectivedp import InputError
from selectivedp.accounting import Mechanism
from selectivedp.records import Source
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.conversation import Conversation
from selectivedp_dialog.data.load import count_units, to_learn_from, unit_column_of
from selectivedp_dialog.data.views import screened_at
from selectivedp_dialog.mistakes.autoreply import AutoReply, as_listener, search
from selectivedp_dialog.training.ledger import RATINGS_UNPROTECTED, account, add_part

FEWEST = 5


@torch.no_grad()
def search_replies(
    bot: Chatbot, conversations: Source, *, examples: int = 50, seed: int = 0, progress: bool = True
) -> list[str]:
    """Give the bot an `AutoReply` filter from up to `examples` bad and as many good turns.

    The search has no noise, so it reads the screened view. It adds nothing to the epsilon for
    detected secrets; `missed` becomes null, and the ratings are not protected.

    Args:
        bot: It is changed in place.
        conversations: With at least 5 replies rated 1 or 2, and 5 rated 4 or 5.
        examples: The most turns of each kind to search on.
        seed: For the choice of turns.
        progress: Whether to show progress bars.

    Returns:
        The replies that tell a bad turn from a good one.
    """
    rated = to_learn_from(conversations, bot.settings)
    bad_places = _sampled_turns(rated, False, examples, seed)
    places = bad_places + _sampled_turns(rated, True, examples, seed)
    prefixes = [
        next(as_listener(bot.generator, context, [reply.content]))
        for *context, reply in screened_at(rated, places, bot.detector, progress)
    ]
    bad, fine = prefixes[: len(bad_places)], prefixes[len(bad_places) :]
    part = AutoReply.fit(search(bot.generator, bad, fine), fine)
    entry = Mechanism(f"{part.name}: search", "screened", 1.0, 0.0, 1)
    column = unit_column_of(rated)
    account(bot, [entry], count_units(rated), RATINGS_UNPROTECTED, unit_column=column)
    add_part(bot, part)
    return [text.strip() for text in bot.generator.tokenizer.batch_decode(part.replies)]


def _sampled_turns(
    rated: Sequence[Conversation], good: bool, most: int, seed: int
) -> list[tuple[int, int]]:
    """The (conversation, turn) of random replies with this verdict."""
    places = [
        (index, turn)
        for index, conversation in enumerate(rated)
        for turn, verdict in conversation.verdicts().items()
        if verdict == good
    ]
    count = min(len(places), most)
    if count < FEWEST:
        kind = "rated 4 or 5" if good else "rated 1 or 2"
        raise InputError(f"the search needs {FEWEST} replies {kind}, not {count}")
    return random.Random(seed).sample(places, count)
