"""Scoring text as training encodes it."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from selectivedp.attacks.runner import Runner
from selectivedp.attacks.trie import Trie
from selectivedp.encoding import DEFAULT_MAX_LENGTH, Encoder, common_prefix
from selectivedp.records import Record, Turn

_BLOCK = 512  # records or questions in one trie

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
    """Computes a language model's log probabilities of text, for the attacks.

    Text is encoded as in training, and a prefix that several texts share is computed once where
    the model allows. A scorer is for the model's present weights: make a new one after training.

    Args:
        model: A causal language model.
        tokenizer: The model's.
        max_length: The tokens in a chunk, as in training; by default 512. It is cut to what the
            model can read.
        bf16: Whether to compute in bfloat16; by default, where that is faster.

    Examples:
        >>> from selectivedp.models import RecurrentLM, public_tokenizer
        >>> scorer = Scorer(RecurrentLM.new("gru", 300, hidden_size=4), public_tokenizer(300))
        >>> [answer] = scorer.answer([(Record("My PIN is "), ["4821", "1234", "0000"])])
        >>> answer.log_prob.shape
        (3,)
    """

    def __init__(
        self, model: Any, tokenizer: Any, max_length: int | None = None, bf16: bool | None = None
    ) -> None:
        self._runner, self._bf16 = Runner(model, bf16), bf16
        self._length = min(self._runner.positions, max_length or DEFAULT_MAX_LENGTH)
        self._chunked = Encoder(tokenizer, self._length, excerpts=True)
        self._whole = Encoder(tokenizer, sys.maxsize, excerpts=True)

    @property
    def forward_tokens(self) -> int:
        """How many tokens have gone through the model."""
        return self._runner.tokens

    def like(self, model: Any, bf16: bool | None = None) -> "Scorer":
        """A scorer for another model with the same tokenizer."""
        return Scorer(model, self._whole.tokenizer, self._length, bf16)

    def exact(self) -> "Scorer":
        """This scorer in the model's own precision."""
        return self if self._bf16 is False else self.like(self._runner.model, bf16=False)

    def read(self, records: Sequence[Record]) -> list[TokenScores]:
        """Score every token of each record, given the tokens before it in its chunk."""
        if len(records) > _BLOCK:
            return [scores for block in _blocks(records) for scores in self.read(block)]
        encoded = self._chunked.encode([_with_user(record) for record in records])
        trie = Trie([chunk["input_ids"] for chunks in encoded for chunk in chunks])
        log_prob, _, standardised = self._runner.score(trie, standardise=True)
        paths = np.split(trie.paths[:, 1:], np.cumsum([len(chunks) for chunks in encoded])[:-1])
        nodes = (path[path >= 0] for path in paths)
        return [TokenScores(log_prob[each], standardised[each]) for each in nodes]

    def answer(self, questions: Sequence[Question]) -> list[Answer]:
        """Score candidates for a secret, given the text before it.

        Args:
            questions: Each is a record that ends where the secret begins, and the candidates.

        Returns:
            For each question, every candidate's `log_prob`, and whether `greedy` decoding writes
                it. Context and candidate are tokenised as one text.
        """
        if len(questions) > _BLOCK:
            return [answer for block in _blocks(questions) for answer in self.answer(block)]
        tokenised = [self._tokenise(*question) for question in questions]
        trie = Trie([tokens for _, sequences in tokenised for tokens in sequences])
        log_prob, greedy, _ = self._runner.score(trie)
        answers, row = [], 0
        for prompt, sequences in tokenised:
            nodes = trie.paths[row : row + len(sequences), len(prompt) :]
            row += len(sequences)
            total = log_prob[nodes].sum(1, where=nodes >= 0)
            answers.append(Answer(total, greedy[nodes].all(1, where=nodes >= 0)))
        return answers

    def sample(self, contexts: Sequence[Record], length: int, seed: int) -> list[str]:
        """A sample of up to `length` tokens after each of a few contexts."""
        length = min(length, self._length // 2)
        prompts = [self._tokenise(context, ["a", "A", "0"])[0] for context in contexts]
        prompts = [prompt[length - self._length :] for prompt in prompts]
        samples = self._runner.sample(prompts, length, self._whole.end_id, seed)
        return self._whole.tokenizer.batch_decode(samples, skip_special_tokens=True)

    def _tokenise(
        self, context: Record, values: Sequence[str]
    ) -> tuple[list[int], list[list[int]]]:
        """The tokens that the context shares with every joined text, and each joined text's."""
        encoded = self._whole.encode([_extend(context, value) for value in ("x", "0", "", *values)])
        x, zero, *sequences = (chunks[0]["input_ids"] for chunks in encoded)
        closing = len(
            common_prefix([x[::-1], zero[::-1]])
        )  # an end token, or the end of a chat turn
        bare, *sequences = (tokens[: len(tokens) - closing] for tokens in sequences)
        prompt = common_prefix([bare, *sequences])
        # Begin where training began this chunk, or later if the candidates would not fit.
        last, step = len(prompt) - 1, self._length - 1
        start = min(last, max(last - last % step, max(map(len, sequences)) - self._length))
        return prompt[start:], [tokens[start : start + self._length] for tokens in sequences]


def _blocks(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + _BLOCK] for start in range(0, len(items), _BLOCK))


def _extend(context: Record, value: str) -> Record:
    text = context.text + value
    last = tuple(turn._replace(end=len(text)) for turn in context.turns[-1:])
    return _with_user(Record(text, turns=context.turns[:-1] + last))


def _with_user(record: Record) -> Record:
    """A chat cut off within its system message gets an empty question, which templates need."""
    if [turn.role for turn in record.turns] != ["system"]:
        return record
    end = len(record.text)
    return Record(record.text, turns=(*record.turns, Turn("user", end, end)))
