"""Whether a reply follows a rule."""

from collections.abc import Sequence

import torch
from torch import Tensor

from selectivedp_dialog.guidelines.rule import Rule
from selectivedp_dialog.pipeline.encoders import (
    NLI_MODEL,
    SMALL_ENCODER,
    public_classifier,
    public_embedder,
)

# A logistic fit to DialGuide's replies with their own and with swapped rules, by
# benchmarks/guidelines.py.
WEIGHTS, BIAS = (10.37, 0.59, -0.21), -1.89
_NEAR = 0.35


def follows(rule: Rule, replies: Sequence[str]) -> Tensor:
    """Of each reply, the log odds that it does. One near a forbidden matter does not."""
    found = features([rule] * len(replies), replies)
    if rule.forbids:
        return WEIGHTS[0] * (_NEAR - found[:, 0])
    return found @ torch.tensor(WEIGHTS) + BIAS


def features(rules: Sequence[Rule], replies: Sequence[str]) -> Tensor:
    """A reply's cosine with its rule's action, and the log chances that it entails or denies it."""
    embed, nli = public_embedder(SMALL_ENCODER), public_classifier(NLI_MODEL)
    statements = [rule.statement() for rule in rules]
    cosines = (embed(statements) * embed(replies)).sum(1, keepdim=True)
    columns = [nli.labels.index(name) for name in ("entailment", "contradiction")]
    return torch.cat([cosines, nli.logits(replies, statements).log_softmax(-1)[:, columns]], 1)
