"""Tokens that a model has read once, and all that can be asked about what follows them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from selectivedp import UnsupportedModelError
from selectivedp.models import Choice, Decoder, Output, generate

_TOP_K = 50
_ROWS, _TOKENS = 64, 160  # of continuations that are read together

Steer = Callable[[Tensor], Tensor]
"""From hidden states to what is added to their logits."""


class Prefix:
    """Tokens that `model` has read, after those of `before`.

    `log_probs` are of the next token, and `hidden` is the state that gives them. Gradients reach
    any weights that require them.
    """

    def __init__(self, model: Any, tokens: Sequence[int], before: "Prefix | None" = None) -> None:
        self.model = model
        self._decoder: Decoder = before.branches(1) if before else Decoder(model, hidden=True)
        self.output = self._decoder.read([tokens], logits=1)
        if not self._decoder.can_branch:
            name = type(model).__name__
            raise UnsupportedModelError(f"{name} keeps no cache; a bot needs a causal transformer")
        self.length = self._decoder.length
        self.log_probs = self.output.logits[0, -1].log_softmax(-1, torch.float32)
        self.hidden = self.output.hidden[0, -1]

    def extended(self, tokens: Sequence[int]) -> "Prefix":
        return Prefix(self.model, tokens, self) if tokens else self

    def branches(self, count: int, room: int = 0) -> Decoder:
        """A decoder that holds `count` copies of this prefix, with `room` to grow."""
        return self._decoder.branch(count, room)

    def run(self, branches: Decoder, ids: Tensor, keep: int | None = None) -> Output:
        """Read rows of tokens. There are logits at the last `keep` places, or at all."""
        return branches.read(ids, logits=keep)

    def score(self, sequences: Sequence[Sequence[int]], steer: Steer | None = None) -> Tensor:
        """Each token's log probability in each continuation: (sequences, time), padded with 0."""
        found, first = {}, _steered(self.log_probs, self.hidden, steer).log_softmax(-1)
        for group in _alike(sequences):
            rows = [self._ids(sequences[index]) for index in group]
            ids = pad_sequence(rows, True)[:, :-1]
            output = self.branches(len(rows)).read(ids) if ids.numel() else None
            for place, (index, row) in enumerate(zip(group, rows, strict=True)):
                found[index] = first[row[:1]]
                if output is not None:
                    logits, hidden = (each[place, : len(row) - 1] for each in output)
                    rest = _steered(logits, hidden, steer).log_softmax(-1).gather(1, row[1:, None])
                    found[index] = torch.cat([found[index], rest[:, 0]])
        return pad_sequence([found[index] for index in range(len(sequences))], True)

    def after(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        """The next token's log probabilities after continuations of one length."""
        if not sequences[0]:
            return self.log_probs.expand(len(sequences), -1)
        parts = self._ids(sequences).split(_ROWS)
        logits = [self.branches(len(rows)).read(rows, logits=1).logits[:, -1] for rows in parts]
        return torch.cat(logits).log_softmax(-1, torch.float32)

    @torch.no_grad()
    def sample(
        self,
        count: int,
        length: int,
        *,
        stops: Tensor,
        banned: Tensor,
        temperature: float,
        top_p: float,
        seed: int,
        steer: Steer | None = None,
    ) -> list[list[int]]:
        """Sample `count` continuations of up to `length` tokens.

        Args:
            stops: A continuation ends with one of these tokens, but never begins with one.
            banned: These tokens are never drawn.
            temperature: Divides the logits of the 50 likeliest tokens.
            top_p: Of those, the likeliest that together have this chance may be drawn.
            seed: The same seed gives the same samples.
            steer: What to add to the logits.
        """
        stream = torch.Generator(self.model.device).manual_seed(seed)
        stop_ids = set(stops.tolist())

        def choose(output: Output, step: int) -> Choice:
            if step == 0:  # one row stands for all, which are still alike
                logits = _steered(self.log_probs, self.hidden, steer)
                logits = logits.index_fill(0, stops, -torch.inf)[None]
            else:
                logits = _steered(output.logits[:, -1], output.hidden[:, -1], steer)
            best, ids = logits.index_fill_(1, banned, -torch.inf).topk(min(_TOP_K, logits.shape[1]))
            if step == 0:
                best, ids = best.expand(count, -1), ids.expand(count, -1)
            chances = (best / temperature).softmax(-1)
            chances *= chances.cumsum(-1) - chances < top_p
            tokens = ids.gather(1, chances.multinomial(1, generator=stream))[:, 0].tolist()
            return Choice(tokens, ends=[token in stop_ids for token in tokens])

        return generate(self.branches(count, length), self.output, choose, length, drop_ended=True)

    def _ids(self, values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.model.device)


def _steered(logits: Tensor, hidden: Tensor, steer: Steer | None) -> Tensor:
    return logits.float() if steer is None else logits + steer(hidden)


def _alike(sequences: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """Indices in groups of like length, so that little is padding."""
    order = sorted(range(len(sequences)), key=lambda index: -len(sequences[index]))
    while order:
        count = max(1, min(_ROWS, _TOKENS // len(sequences[order[0]])))
        yield order[:count]
        order = order[count:]
