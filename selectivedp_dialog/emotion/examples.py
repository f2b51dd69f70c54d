"""What people answered, and how the other felt next."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch.nn.functional import normalize

from selectivedp import InputError
from selectivedp_dialog.data.conversation import BOT, SYSTEM, USER, Conversation, chat_of
from selectivedp_dialog.emotion.estimator import Emotions
from selectivedp_dialog.pipeline.encoders import SMALL_ENCODER, public_embedder

_BY_TEXT, _BY_EMOTION = 10, 3
_BLOCK = 1024  # queries at a time


class Triple(NamedTuple):
    query: str
    response: str
    next: str


def triples(conversations: Sequence[Conversation], roles: Sequence[str] = (BOT,)) -> list[Triple]:
    """Every three turns in a row of which one of `roles` has the second."""
    turns = ([m for m in each.messages() if m.role != SYSTEM] for each in conversations)
    runs = (own[index : index + 3] for own in turns for index in range(len(own) - 2))
    return [Triple(*(each.content for each in run)) for run in runs if run[1].role in roles]


class Examples:
    """A store of people's words, so they must be public or screened. `gains` are of valence."""

    def __init__(self, examples: Sequence[Triple], emotions: Emotions) -> None:
        if not examples:
            raise InputError(
                "no reply in the conversations stands between two messages of the user's"
            )
        self.examples, self.emotions = examples, emotions
        self._embed = public_embedder(SMALL_ENCODER)
        texts = {
            text: index for index, text in enumerate({t: 0 for each in examples for t in each})
        }
        vectors = self._embed(list(texts))
        self._queries, self._responses, after = (
            vectors[[texts[text] for text in column]] for column in zip(*examples, strict=True)
        )
        self._feelings = emotions.of_embeddings(self._queries)
        self.gains = emotions.of_embeddings(after)[:, 0] - self._feelings[:, 0]

    def select(self, queries: Sequence[str], by_text_alone: bool = False) -> list[int]:
        """For each: of the nearest queries, and of those the nearest in feeling, the best gain."""
        chosen: list[int] = []
        for vectors in self._embed(queries).split(_BLOCK):
            near = (vectors @ self._queries.T).topk(min(_BY_TEXT, len(self.gains))).indices
            if not by_text_alone:
                felt = normalize(self.emotions.of_embeddings(vectors))[:, None]
                alike = (normalize(self._feelings[near], dim=-1) * felt).sum(-1)
                near = near.gather(1, alike.topk(min(_BY_EMOTION, near.shape[1])).indices)
                near = near.gather(1, self.gains[near].argmax(1, keepdim=True))
            chosen += near[:, 0].tolist()
        return chosen

    def expected_gains(self, query: str, replies: Sequence[str]) -> torch.Tensor:
        """Of each reply: the gains after stored exchanges, weighted by how alike they are."""
        vectors = self._embed([query, *replies])
        alike = vectors[1:] @ self._responses.T + vectors[0] @ self._queries.T / 2
        return (15 * alike).softmax(-1) @ self.gains

    def positive_corpus(
        self, conversations: Sequence[Conversation], roles: Sequence[str] = (BOT,)
    ) -> list[Conversation]:
        """Each query of these conversations, with the selected response in place of its own."""
        queries = [(c.chat.unit, each.query) for c in conversations for each in triples([c], roles)]
        chosen = self.select([query for _, query in queries])
        pairs = (
            (unit, chat_of([(USER, query), (BOT, self.examples[index].response)]))
            for (unit, query), index in zip(queries, chosen, strict=True)
        )
        return [Conversation(replace(chat, unit=unit)) for unit, chat in pairs]
