"""The only module of the attacks that touches a model.

Scoring needs `model(input_ids=..., ...).logits` and nothing more; sampling needs `generate`.
"""

import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from selectivedp.attacks.trie import Trie
from selectivedp.encoding import DEFAULT_MAX_LENGTH, Encoder
from selectivedp.engine.forward import tuned
from selectivedp.errors import InputError
from selectivedp.models import quiet_transformers
from selectivedp.records import Record

_PASS_TOKENS = 512
_BLOCK = 512  # records or questions in one trie
_CPU_BLOCK = 1 << 19  # logits reduced at a time, to stay in the cache
_WINDOWS = ("sliding_window", "window_size", "attention_chunk_size")

Question = tuple[Record, Sequence[str]]
"""A context, which ends where a secret begins, and candidates for that secret."""


class TokenScores(NamedTuple):
    """Of each token: its log probability, and that in standard deviations from the expected."""

    log_prob: np.ndarray
    standardised: np.ndarray


class Answer(NamedTuple):
    """Of each candidate: its log probability, and whether greedy decoding writes it."""

    log_prob: np.ndarray
    greedy: np.ndarray


class Scorer:
    """Scores text as training encodes it, in the model's own precision.

    There is no autocast: GPT-2's logits sit near -100, where bfloat16 has steps of 0.5.
    `forward_tokens` counts the tokens that have gone through the model.
    """

    def __init__(self, model: Any, tokenizer: Any, max_length: int | None = None) -> None:
        self.model = model
        self.forward_tokens = 0
        config = getattr(model, "config", None)
        positions = getattr(config, "max_position_embeddings", None) or sys.maxsize
        self._reach = min(positions, *(getattr(config, w, None) or positions for w in _WINDOWS))
        self._length = min(positions, max_length or DEFAULT_MAX_LENGTH)
        self._chunked = Encoder(tokenizer, self._length)
        self._whole = Encoder(tokenizer, sys.maxsize)
        self._device = next(model.parameters()).device

    def like(self, model: Any) -> "Scorer":
        """A scorer for another model with the same tokenizer."""
        return Scorer(model, self._whole.tokenizer, self._length)

    def read(self, records: Sequence[Record]) -> list[TokenScores]:
        """Every token of each record, from one forward pass."""
        if len(records) > _BLOCK:
            return [scores for block in _blocks(records) for scores in self.read(block)]
        encoded = self._chunked.encode(records)
        trie = Trie([chunk["input_ids"] for chunks in encoded for chunk in chunks])
        log_prob, _, standardised = self._score(trie, standardise=True)
        paths = np.split(trie.paths[:, 1:], np.cumsum([len(chunks) for chunks in encoded])[:-1])
        nodes = (path[path >= 0] for path in paths)
        return [TokenScores(log_prob[each], standardised[each]) for each in nodes]

    def answer(self, questions: Sequence[Question]) -> list[Answer]:
        """How likely each candidate is after its context, in the tokens of the joined text."""
        if len(questions) > _BLOCK:
            return [answer for block in _blocks(questions) for answer in self.answer(block)]
        tokenised = [self._tokenise(*question) for question in questions]
        trie = Trie([tokens for _, sequences in tokenised for tokens in sequences])
        log_prob, greedy, _ = self._score(trie)
        answers, row = [], 0
        for prompt, sequences in tokenised:
            nodes = trie.paths[row : row + len(sequences), len(prompt) :]
            row += len(sequences)
            total = log_prob[nodes].sum(1, where=nodes >= 0)
            answers.append(Answer(total, greedy[nodes].all(1, where=nodes >= 0)))
        return answers

    def sample(self, contexts: Sequence[Record], length: int, seed: int) -> list[str]:
        """A top-40 sample of up to `length` tokens after each context, in no given order."""
        length = min(length, self._length // 2)
        prompts = [self._tokenise(context, ["a", "A", "0"])[0] for context in contexts]
        prompts = sorted((prompt[length - self._length :] for prompt in prompts), key=len)
        end, texts = self._whole.end_id, []
        with self._evaluating(), quiet_transformers(), torch.random.fork_rng():
            torch.manual_seed(seed)
            for start in range(0, len(prompts), 16):
                batch = prompts[start : start + 16]
                width = len(batch[-1])
                padded = self._tensor([[-1] * (width - len(row)) + row for row in batch])
                output = self.model.generate(
                    input_ids=padded.where(padded >= 0, end),
                    attention_mask=(padded >= 0).long(),
                    max_new_tokens=length,
                    do_sample=True,
                    num_beams=1,
                    temperature=1.0,
                    top_k=40,
                    top_p=1.0,
                    repetition_penalty=1.0,
                    pad_token_id=end,
                )
                self.forward_tokens += output.numel()
                decode = self._whole.tokenizer.batch_decode
                texts += decode(output[:, width:], skip_special_tokens=True)
        return texts

    def _tokenise(
        self, context: Record, values: Sequence[str]
    ) -> tuple[list[int], list[list[int]]]:
        """The tokens that the context shares with every joined text, and each joined text's."""
        encoded = self._whole.encode([_extend(context, value) for value in ("x", "0", "", *values)])
        x, zero, *sequences = (chunks[0]["input_ids"] for chunks in encoded)
        closing = len(_common([x[::-1], zero[::-1]]))  # an end token, or the end of a chat turn
        bare, *sequences = (tokens[: len(tokens) - closing] for tokens in sequences)
        prompt = _common([bare, *sequences])
        # Begin where training began this chunk, or later if the candidates would not fit.
        last, step = len(prompt) - 1, self._length - 1
        start = min(last, max(last - last % step, max(map(len, sequences)) - self._length))
        return prompt[start:], [tokens[start : start + self._length] for tokens in sequences]

    def _score(self, trie: Trie, standardise: bool = False) -> tuple[np.ndarray, ...]:
        """Of each node: its log probability, whether it is the likeliest, its standard score."""
        room = min(_PASS_TOKENS, self._reach - trie.paths.shape[1])
        with self._evaluating():
            passes = self._packed(trie, room) if room >= 16 and self._packs else self._plain(trie)
            scores = self._collect(trie, passes, standardise)
        if np.isnan(scores[0]).any():
            raise InputError("the model's outputs are not numbers, so it cannot be audited")
        return scores

    def _collect(
        self, trie: Trie, passes: Iterator[tuple[np.ndarray, Tensor]], standardise: bool
    ) -> tuple[np.ndarray, ...]:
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
        return log_prob, greedy > 0, standardised

    def _packed(self, trie: Trie, size: int) -> Iterator[tuple[np.ndarray, Tensor]]:
        """A pack of branches is one sequence, in which each token attends to its ancestors."""
        for ancestors, nodes in trie.packs(size):
            pack = np.concatenate([ancestors, nodes])
            dtype = self.model.dtype
            mask = (~self._tensor(trie.sees(pack))).to(dtype) * torch.finfo(dtype).min
            logits = self._logits(
                trie.token[pack][None],
                attention_mask=mask[None, None],
                position_ids=self._tensor(trie.depth[pack][None]),
                logits_to_keep=len(nodes),
            )
            yield nodes, logits[0, -len(nodes) :]

    def _plain(self, trie: Trie) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Ordinary batches, for any model. Padding is on the right, where nothing reads it."""
        for paths in trie.batches(_PASS_TOKENS):
            logits = self._logits(trie.token[paths], attention_mask=self._tensor(paths >= 0).long())
            nodes, first = np.unique(paths, return_index=True)
            yield nodes[nodes >= 0], logits.flatten(0, 1)[self._tensor(first[nodes >= 0])]

    @functools.cached_property
    def _packs(self) -> bool:
        """Whether packs give this model's true scores. With recurrence or ALiBi they do not."""
        trie = Trie([[1, 2, 3, 4, 5, 6], [1, 2, 7, 8, 9], [1, 9, 8, 7], [3, 2, 1]])
        plain = self._collect(trie, self._plain(trie), False)[0]
        try:
            packed = self._collect(trie, self._packed(trie, 16), False)[0]
        except Exception:  # each architecture refuses such a mask in its own way
            return False
        return bool(np.allclose(packed, plain, rtol=2e-5, atol=1e-4))

    def _logits(self, tokens: np.ndarray, **options: Any) -> Tensor:
        self.forward_tokens += tokens.size
        return self.model(input_ids=self._tensor(tokens), use_cache=False, **options).logits

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        training = self.model.training
        try:
            with tuned(self.model.eval()), torch.no_grad():
                yield
        finally:
            self.model.train(training)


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


def _blocks(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + _BLOCK] for start in range(0, len(items), _BLOCK))


def _extend(context: Record, value: str) -> Record:
    text = context.text + value
    last = tuple(turn._replace(end=len(text)) for turn in context.turns[-1:])
    return Record(text, turns=context.turns[:-1] + last)


def _common(sequences: Sequence[list[int]]) -> list[int]:
    """The prefix of all: that of the first and the last in sorted order."""
    pairs = zip(min(sequences), max(sequences), strict=False)
    return [token for token, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)]
