"""The only module of the attacks that runs the audited model.

Scoring needs `model(input_ids=..., ...).logits` and nothing more; sampling uses a `Decoder`.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from selectivedp.attacks.trie import Trie
from selectivedp.engine.forward import attention_for_any_shape, tuned
from selectivedp.engine.head import centred
from selectivedp.errors import InputError
from selectivedp.models import (
    Choice,
    Decoder,
    Output,
    autocast,
    generate,
    has_fast_bf16,
    quiet_transformers,
)

_PASS_TOKENS = 512
_TOP_K = 40
_CPU_BLOCK = 1 << 19  # logits reduced at a time, to stay in the cache
_BF16_PARAMETERS = 10_000_000  # smaller models are slower in bfloat16
_WINDOWS = ("sliding_window", "window_size", "attention_chunk_size")
_PROBE = Trie([[1, 2, 3, 4, 5, 6], [1, 2, 7, 8, 9], [1, 9, 8, 7], [3, 2, 1]])

Passes = Iterator[tuple[np.ndarray, Tensor]]
"""Nodes of a trie, each with its row of logits."""


class NodeScores(NamedTuple):
    """Of each node's token: its log probability, whether it is the likeliest, its z-score."""

    log_prob: np.ndarray
    greedy: np.ndarray
    standardised: np.ndarray


class Runner:
    """Runs a model by the fastest way that, on a probe, gives the scores of the plain way."""

    def __init__(self, model: Any, bf16: bool | None) -> None:
        self.model, self.tokens = model, 0
        self._device = next(model.parameters()).device
        config = getattr(model, "config", None)
        self.positions: int = getattr(config, "max_position_embeddings", None) or sys.maxsize
        self._reach = min(
            self.positions, *(getattr(config, w, None) or sys.maxsize for w in _WINDOWS)
        )
        if bf16 is None:
            size = sum(parameter.numel() for parameter in model.parameters())
            bf16 = size >= _BF16_PARAMETERS and has_fast_bf16(self._device)

        self._centred: nn.Parameter | None = None
        with self._running():
            expected = self._collect(_PROBE, self._plain(_PROBE)).log_prob

        def agrees(passes: Callable[[Trie], Passes]) -> bool:
            try:
                with self._running(), autocast(self._device, False):
                    found = self._collect(_PROBE, passes(_PROBE)).log_prob
            except Exception:  # each architecture refuses a tree's mask in its own way
                return False
            return bool(np.allclose(found, expected, rtol=2e-5, atol=1e-4))

        self._can_pack = agrees(self._packed)  # not with recurrence or ALiBi
        head = getattr(model, "get_output_embeddings", lambda: None)()
        if bf16 and type(head) is nn.Linear and head.weight.dtype == torch.float32:
            # Centred for bfloat16, unless the model caps its logits first.
            self._centred = nn.Parameter(centred(head.weight, torch.float32))
            fits = agrees(self._plain)
            self._centred = nn.Parameter(self._centred.detach().bfloat16()) if fits else None

    def score(self, trie: Trie, standardise: bool = False) -> NodeScores:
        packs = self._can_pack and self._reach - trie.paths.shape[1] >= 16
        with self._running():
            return self._collect(trie, (self._packed if packs else self._plain)(trie), standardise)

    def sample(self, prompts: list[list[int]], length: int, end: int, seed: int) -> list[list[int]]:
        """A top-40 sample of up to `length` tokens after each prompt. `end` pads the prompts."""
        stream = torch.Generator(self._device).manual_seed(seed)
        stops = self.model.generation_config.eos_token_id
        stops = set(stops) if isinstance(stops, list | tuple) else {stops}

        def choose(output: Output, _: int) -> Choice:
            logits = output.logits[:, -1].float()
            least = logits.topk(min(_TOP_K, logits.shape[1])).values[:, -1:]
            chances = logits.masked_fill(logits < least, -torch.inf).softmax(-1)
            tokens = chances.multinomial(1, generator=stream)[:, 0].tolist()
            return Choice(tokens, ends=[token in stops for token in tokens])

        decoder = Decoder(self.model, bf16=self._centred is not None)
        with self._running(), quiet_transformers():
            output = decoder.read_prompts(prompts, pad=end)
            decoder.make_room(length)
            samples = generate(decoder, output, choose, length)
        self.tokens += decoder.rows * (decoder.length + 1)
        return samples

    def _packed(self, trie: Trie) -> Passes:
        """A pack of branches is one sequence, in which each token attends to its ancestors."""
        dtype = torch.bfloat16 if torch.is_autocast_enabled(self._device.type) else self.model.dtype
        for ancestors, nodes in trie.packs(min(_PASS_TOKENS, self._reach - trie.paths.shape[1])):
            pack = np.concatenate([ancestors, nodes])
            mask = (~self._tensor(trie.sees(pack))).to(dtype) * torch.finfo(dtype).min
            logits = self._logits(
                trie.token[pack][None],
                attention_mask=mask[None, None],
                position_ids=self._tensor(trie.depth[pack][None]),
                logits_to_keep=len(nodes),
            )
            yield nodes, logits[0, -len(nodes) :]

    def _plain(self, trie: Trie) -> Passes:
        """Ordinary batches, for any model. Padding is on the right, where nothing reads it."""
        for paths in trie.batches(_PASS_TOKENS):
            logits = self._logits(trie.token[paths], attention_mask=self._tensor(paths >= 0).long())
            nodes, first = np.unique(paths, return_index=True)
            yield nodes[nodes >= 0], logits.flatten(0, 1)[self._tensor(first[nodes >= 0])]

    def _collect(self, trie: Trie, passes: Passes, standardise: bool = False) -> NodeScores:
        log_prob, greedy, standardised = np.zeros((3, len(trie.token)))
        for nodes, logits in passes:
            row_of = np.full(len(trie.token) + 1, -1)  # the last entry serves the roots
            row_of[nodes] = np.arange(len(nodes))
            children = np.nonzero(row_of[trie.parent] >= 0)[0]
            rows = row_of[trie.parent[children]]
            logit = logits[self._tensor(rows), self._tensor(trie.token[children])]
            step = max(1, _CPU_BLOCK // logits.shape[1]) if logits.is_cpu else len(logits)
            summary = torch.cat([_summarise(block, standardise) for block in logits.split(step)])
            top, log_total, mean, deviation = summary.cpu().double().numpy()[rows].T
            shifted = logit.cpu().double().numpy() - top
            log_prob[children], greedy[children] = shifted - log_total, shifted >= 0
            standardised[children] = (shifted - mean) / np.maximum(deviation, 1e-4)
        if np.isnan(log_prob).any():
            raise InputError("the model's outputs are not numbers, so it cannot be audited")
        return NodeScores(log_prob, greedy > 0, standardised)

    def _logits(self, tokens: np.ndarray, **options: Any) -> Tensor:
        self.tokens += tokens.size
        return self.model(input_ids=self._tensor(tokens), use_cache=False, **options).logits

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Evaluation mode, and bfloat16 if there is a centred output layer; undone on exit."""
        with ExitStack() as stack:
            stack.callback(self.model.train, self.model.training)
            if self._centred is not None:
                head = self.model.get_output_embeddings()
                stack.callback(setattr, head, "weight", head.weight)
                head.weight = self._centred
            mixed = autocast(self._device, self._centred is not None)
            with tuned(self.model.eval()), torch.no_grad(), mixed, attention_for_any_shape():
                yield


def _summarise(logits: Tensor, moments: bool) -> Tensor:
    """Each row's largest logit; then, less that, its log normaliser, mean and deviation."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    top = logits.amax(1)
    shifted = (logits - top[:, None]).clamp_min_(-60)  # smaller terms are slow and add nothing
    weights = shifted.exp()
    total = weights.sum(1)
    mean = variance = torch.zeros_like(top)
    if moments:
        mean = weights.mul_(shifted).sum(1) / total
        variance = weights.mul_(shifted).sum(1) / total - mean**2
    return torch.stack([top, total.log(), mean, variance.clamp_min(0).sqrt()], 1)
