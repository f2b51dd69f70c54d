"""Tokens that a model has read once, and all that can be asked about what follows them."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import Cache

from selectivedp import UnsupportedModelError
from selectivedp.models import autocast, make_room

_TOP_K = 50
_ROWS, _TOKENS = 64, 160  # of continuations that are read together

Steer = Callable[[Tensor], Tensor]
"""From hidden states to what is added to their logits."""


class Output(NamedTuple):
    logits: Tensor
    hidden: Tensor
    state: dict[str, Cache]


class Prefix:
    """`log_probs` are of the next token. Gradients reach any weights that require them."""

    def __init__(self, model: Any, tokens: Sequence[int], before: "Prefix | None" = None) -> None:
        self.model = model
        self.length: int = len(tokens) + (before.length if before else 0)
        output = self.run(before.branches(1) if before else {}, self._ids([tokens]), 1)
        self.log_probs = output.logits[0, -1].log_softmax(-1, torch.float32)
        self.hidden, self._state = output.hidden[0, -1], output.state

    def extended(self, tokens: Sequence[int]) -> "Prefix":
        return Prefix(self.model, tokens, self) if tokens else self

    def branches(self, count: int, room: int = 0) -> dict[str, Cache]:
        """A state for `run` that holds `count` copies of this prefix, with `room` to grow."""
        state = {name: copy.copy(cache) for name, cache in self._state.items()}
        for cache in state.values():
            cache.layers = [copy.copy(layer) for layer in cache.layers]
            if room:
                make_room(cache, room)
        return _rows(state, self._ids([0] * count))

    def run(self, state: dict[str, Cache], ids: Tensor, keep: int = 0) -> Output:
        """Read rows of tokens. There are logits at the last `keep` places, or at all."""
        with autocast(self.model.device):
            output = self.model(
                input_ids=ids,
                **state,
                use_cache=True,
                logits_to_keep=keep,
                output_hidden_states=True,
            )
        state = {name: value for name, value in output.items() if isinstance(value, Cache)}
        if not state:
            name = type(self.model).__name__
            raise UnsupportedModelError(f"{name} keeps no cache; a bot needs a causal transformer")
        return Output(output.logits, output.hidden_states[-1], state)

    def score(self, sequences: Sequence[Sequence[int]], steer: Steer | None = None) -> Tensor:
        """Each token's log probability in each continuation: (sequences, time), padded with 0."""
        found, first = {}, _steered(self.log_probs, self.hidden, steer).log_softmax(-1)
        for group in _alike(sequences):
            rows = [self._ids(sequences[index]) for index in group]
            ids = pad_sequence(rows, True)[:, :-1]
            output = self.run(self.branches(len(rows)), ids) if ids.numel() else None
            for place, (index, row) in enumerate(zip(group, rows, strict=True)):
                found[index] = first[row[:1]]
                if output is not None:
                    logits, hidden = (each[place, : len(row) - 1] for each in output[:2])
                    rest = _steered(logits, hidden, steer).log_softmax(-1).gather(1, row[1:, None])
                    found[index] = torch.cat([found[index], rest[:, 0]])
        return pad_sequence([found[index] for index in range(len(sequences))], True)

    def after(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        """The next token's log probabilities after continuations of one length."""
        if not sequences[0]:
            return self.log_probs.expand(len(sequences), -1)
        parts = self._ids(sequences).split(_ROWS)
        logits = [self.run(self.branches(len(rows)), rows, 1).logits[:, -1] for rows in parts]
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
        """Continuations of up to `length` tokens, each ending early at one of the `stops`."""
        stream = torch.Generator(self.model.device).manual_seed(seed)
        samples: list[list[int]] = [[] for _ in range(count)]
        live, state = samples, self.branches(count, length)
        logits = _steered(self.log_probs, self.hidden, steer).index_fill(0, stops, -torch.inf)
        logits = logits.expand(count, -1)
        for step in range(1, length + 1):
            best, ids = logits.index_fill(1, banned, -torch.inf).topk(min(_TOP_K, len(logits.T)))
            chances = (best / temperature).softmax(-1)
            chances *= chances.cumsum(-1) - chances < top_p
            tokens = ids.gather(1, chances.multinomial(1, generator=stream))
            for sample, token in zip(live, tokens[:, 0].tolist(), strict=True):
                sample.append(token)
            going = (~torch.isin(tokens[:, 0], stops)).nonzero()[:, 0]
            if step == length or not len(going):
                break
            if len(going) < len(live):
                live, state = [live[row] for row in going.tolist()], _rows(state, going)
            logits, hidden, state = self.run(state, tokens[going])
            logits = _steered(logits[:, -1], hidden[:, -1], steer)
        return samples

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


def _rows(state: dict[str, Cache], rows: Tensor) -> dict[str, Cache]:
    for cache in state.values():
        cache.reorder_cache(rows)  # type: ignore[arg-type]
    return state
