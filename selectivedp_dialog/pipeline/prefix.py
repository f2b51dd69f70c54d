"""Tokens that a model has read once, and all that can be asked about what follows them."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import Cache

from selectivedp import UnsupportedModelError
from selectivedp.devices import autocast

_TOP_K = 50
_ROWS = 64  # continuations at a time


class Prefix:
    """`log_probs` are of the next token. Gradients reach any weights that require them."""

    def __init__(self, model: Any, tokens: Sequence[int], before: "Prefix | None" = None) -> None:
        self.model = model
        self.length: int = len(tokens) + (before.length if before else 0)
        logits, self._state = self.run(before.branches(1) if before else {}, self._ids([tokens]), 1)
        self.log_probs = logits[0, -1].log_softmax(-1, torch.float32)

    def extended(self, tokens: Sequence[int]) -> "Prefix":
        return Prefix(self.model, tokens, self) if tokens else self

    def branches(self, count: int) -> dict[str, Cache]:
        """A state for `run` that holds `count` copies of this prefix."""
        state = {name: copy.copy(cache) for name, cache in self._state.items()}
        for cache in state.values():
            cache.layers = [copy.copy(layer) for layer in cache.layers]
        return _rows(state, self._ids([0] * count))

    def run(
        self, state: dict[str, Cache], inputs: Tensor, keep: int = 0
    ) -> tuple[Tensor, dict[str, Cache]]:
        """Logits after token ids or embeddings, at the last `keep` places or all; and the state."""
        given = {"inputs_embeds" if inputs.is_floating_point() else "input_ids": inputs}
        with autocast(self.model.device):
            output = self.model(**given, **state, use_cache=True, logits_to_keep=keep)
        state = {name: value for name, value in output.items() if isinstance(value, Cache)}
        if not state:
            name = type(self.model).__name__
            raise UnsupportedModelError(f"{name} keeps no cache; a bot needs a causal transformer")
        return output.logits, state

    def score(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        """Each token's log probability in each continuation: (sequences, time), padded with 0."""
        ids = pad_sequence([self._ids(each) for each in sequences], True, -1)
        parts = []
        for rows in ids.clamp_min(0).split(_ROWS):
            parts.append(self.log_probs[rows[:, :1]])
            if rows.shape[1] > 1:
                logits, _ = self.run(self.branches(len(rows)), rows[:, :-1])
                rest = [  # a row at a time, so that the float32 copy stays small
                    each.log_softmax(-1, torch.float32).gather(1, row[1:, None])[:, 0]
                    for each, row in zip(logits, rows, strict=True)
                ]
                parts[-1] = torch.cat([parts[-1], torch.stack(rest)], 1)
        return torch.cat(parts) * (ids >= 0)

    def after(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        """The next token's log probabilities after continuations of one length."""
        if not sequences[0]:
            return self.log_probs.expand(len(sequences), -1)
        parts = self._ids(sequences).split(_ROWS)
        logits = [self.run(self.branches(len(rows)), rows, 1)[0][:, -1] for rows in parts]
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
    ) -> list[list[int]]:
        """Continuations of up to `length` tokens, each ending early at one of the `stops`."""
        stream = torch.Generator(self.model.device).manual_seed(seed)
        samples: list[list[int]] = [[] for _ in range(count)]
        live, state = samples, self.branches(count)
        logits = self.log_probs.index_fill(0, stops, -torch.inf).expand(count, -1)
        for step in range(1, length + 1):
            best, ids = logits.index_fill(1, banned, -torch.inf).topk(min(_TOP_K, len(logits.T)))
            chances = (best.float() / temperature).softmax(-1)
            chances *= chances.cumsum(-1) - chances < top_p
            tokens = ids.gather(1, chances.multinomial(1, generator=stream))
            for sample, token in zip(live, tokens[:, 0].tolist(), strict=True):
                sample.append(token)
            going = (~torch.isin(tokens[:, 0], stops)).nonzero()[:, 0]
            if step == length or not len(going):
                break
            if len(going) < len(live):
                live, state = [live[row] for row in going.tolist()], _rows(state, going)
            logits, state = self.run(state, tokens[going])
            logits = logits[:, -1]
        return samples

    def _ids(self, values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.model.device)


def _rows(state: dict[str, Cache], rows: Tensor) -> dict[str, Cache]:
    for cache in state.values():
        cache.reorder_cache(rows)  # type: ignore[arg-type]
    return state
