"""The token-by-token loop. A caller gives its rule for choosing tokens."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from selectivedp.models.decoder import Decoder, Output


class Choice(NamedTuple):
    """For each of the decoder's rows: its next token, and whether that is its last."""

    tokens: Sequence[int]
    ends: Sequence[bool]


Rule = Callable[[Output, int], Choice]
"""From the output for the tokens just read, and how many were chosen before, to the next."""


@torch.no_grad()
def generate(
    decoder: Decoder,
    output: Output,
    choose: Rule,
    length: int,
    *,
    drop_ended: bool = False,
) -> list[list[int]]:
    """Choose a token for each row and read it, until every row has ended.

    Args:
        decoder: It has read at least one token of each row.
        output: The output for those tokens, from which the first are chosen.
        choose: The rule. It is called once for each step, in order.
        length: The most tokens to choose for a row.
        drop_ended: Whether a row that has ended leaves the batch, which is quicker. Otherwise the
            batch keeps its shape, and what the rule chooses for such a row is read but not kept.

    Returns:
        Each row's tokens, up to and with its last.
    """
    written: list[list[int]] = [[] for _ in range(decoder.rows)]
    going = set(range(len(written)))
    batch = list(range(len(written)))  # the row of `written` for each of the decoder's
    for step in range(length):
        tokens, ends = choose(output, step)
        for row, token, is_last in zip(batch, tokens, ends, strict=True):
            if row in going:
                written[row].append(token)
            if is_last:
                going.discard(row)
        if not going or step == length - 1:
            break
        if drop_ended and len(going) < len(batch):
            kept = [place for place, row in enumerate(batch) if row in going]
            decoder.keep_rows(kept)
            batch = [batch[place] for place in kept]
            tokens = [tokens[place] for place in kept]
        output = decoder.read([[token] for token in tokens], logits=1)
    return written
