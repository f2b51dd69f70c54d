"""Which rule's condition fits a conversation."""

from collections.abc import Sequence

import torch
from torch import Tensor

from selectivedp_dialog.guidelines.rule import Rule
from selectivedp_dialog.pipeline.encoders import SMALL_ENCODER, public_classifier, public_embedder

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_RETRIEVED = 10
# A logistic fit to DialGuide's retrieval labels, by benchmarks/guidelines.py.
WEIGHTS, BIAS = (-0.78, 4.15, 0.1), -1.53


class Retriever:
    """Finds the nearest conditions by their embeddings, then reranks them with a cross-encoder."""

    def __init__(self) -> None:
        self._embed, self._reranker = public_embedder(SMALL_ENCODER), public_classifier(RERANKER)
        self._known: dict[str, Tensor] = {}
        self.index([])

    def index(self, rules: Sequence[Rule]) -> None:
        """Take these rules in place of the others. Only new conditions are embedded."""
        conditions = [rule.condition for rule in rules]
        new = list(dict.fromkeys(each for each in conditions if each not in self._known))
        known = self._known | dict(zip(new, self._embed(new), strict=True))
        self._rules, self._known = list(rules), {each: known[each] for each in conditions}
        self._vectors = (
            torch.stack([known[each] for each in conditions]) if rules else self._embed([])
        )

    def ranked(self, messages: Sequence[str]) -> list[tuple[Rule, float]]:
        """The best rules for a conversation's last message, each with a score from 0 to 1."""
        rules, features = self.features(messages)
        chances = (features @ torch.tensor(WEIGHTS) + BIAS).sigmoid().tolist()
        return sorted(zip(rules, chances, strict=True), key=lambda pair: -pair[1])

    def features(self, messages: Sequence[str]) -> tuple[list[Rule], Tensor]:
        """Of the nearest rules: cosines with the last message and three, and a reranking."""
        cosines = self._vectors @ self._embed([messages[-1], " ".join(messages[-3:])]).T
        nearest = cosines.sum(1).topk(min(_RETRIEVED, len(cosines))).indices
        rules = [self._rules[index] for index in nearest.tolist()]
        logits = self._reranker.logits([r.condition for r in rules], [messages[-1]] * len(rules))
        return rules, torch.cat([cosines[nearest], logits], 1)
