"""Telling a bad message by how likely the generator finds replies such as "I don't understand"."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor

from selectivedp import InputError
from selectivedp.versioned import read_json, write_json
from selectivedp_dialog.data.conversation import BOT, USER, Message
from selectivedp_dialog.pipeline.generator import Generator
from selectivedp_dialog.pipeline.parts import Candidate, Context, SavedPart
from selectivedp_dialog.pipeline.prefix import Prefix

FORMAT_VERSION = 1
LONGEST = 6  # tokens in a reply
_FILE_NAME = "replies.json"
_TURNS, _ROOM = 3, 192  # before the message, and tokens in all
_TOP_P, _TOP_K, _SUPPORT = 0.9, 256, 0.2
_BEAM, _CHILDREN, _KEPT = 24, 4, 40
_FALSE_ALARMS = 0.1


@dataclass
class AutoReply(SavedPart):
    """Drops a candidate after which `needed` of the `replies` are likelier than their thresholds.

    `replies` are the generator's tokens, and `thresholds` log probabilities.
    """

    name = "autoreply"
    follows_weights = True

    replies: list[list[int]]
    thresholds: list[float]
    needed: int = 1

    @classmethod
    def fit(cls, replies: list[list[int]], good: Sequence[Prefix]) -> "AutoReply":
        """Each threshold is the reply's best score after a good message.

        `needed` is what at most a tenth of those would reach, were each left out in turn.
        """
        scores = torch.stack([prefix.score(replies).sum(1) for prefix in good])
        fired = scores.argmax(0).bincount(minlength=len(good)).float()
        needed = int(fired.quantile(1 - _FALSE_ALARMS, interpolation="higher")) + 1
        return cls(replies, scores.amax(0).tolist(), min(needed, len(replies)))

    def suspicion(self, prefix: Prefix) -> float:
        """How many replies fire, plus a fraction that grows with their mean margin."""
        margins = prefix.score(self.replies).sum(1).cpu() - torch.tensor(self.thresholds)
        return int((margins > 0).sum()) + min(float(margins.mean().div(4).sigmoid()), 0.999)

    def check(self, context: Context, candidates: list[Candidate]) -> None:
        texts = [each.text for each in candidates]
        prefixes = as_listener(context.generator, context.messages, texts)
        for candidate, prefix in zip(candidates, prefixes, strict=True):
            if self.suspicion(prefix) >= self.needed:
                candidate.dropped = "would likely puzzle the user"

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE_NAME, FORMAT_VERSION, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "AutoReply":
        try:
            return cls(**read_json(folder / _FILE_NAME, FORMAT_VERSION))
        except TypeError:
            raise InputError(f"{folder / _FILE_NAME} is damaged") from None


def as_listener(
    generator: Generator, messages: Sequence[Message], replies: Sequence[str]
) -> Iterator[Prefix]:
    """The generator, about to answer each of the bot's replies in the user's place."""
    other = {BOT: USER, USER: BOT}
    turned = [Message(other[m.role], m.content) for m in messages if m.role in other][-_TURNS:]
    turned = turned[1:] if turned and turned[0].role == BOT and len(turned) > 1 else turned
    return generator.read_each([[*turned, Message(USER, text)] for text in replies], _ROOM)


def search(generator: Generator, bad: Sequence[Prefix], good: Sequence[Prefix]) -> list[list[int]]:
    """Grow replies a token at a time, and keep those that best tell bad messages from good.

    A token must be in the nucleus after a fifth of the bad ones. A reply's worth is its mean log
    probability after them less that after the good, in standard deviations.
    """
    beam: list[list[int]] = [[]]
    totals = torch.zeros(len(bad) + len(good), 1, device=bad[0].log_probs.device)
    found: list[tuple[float, list[int]]] = []
    for _ in range(LONGEST):
        after = [prefix.after(beam).half() for prefix in (*bad, *good)]
        support = torch.zeros_like(after[0], dtype=torch.int32)
        for log_probs in after[: len(bad)]:
            best, ids = log_probs.float().topk(min(_TOP_K, log_probs.shape[1]))
            support.scatter_add_(1, ids, (best.exp().cumsum(1) - best.exp() < _TOP_P).int())
        support[:, generator.stops] = support[:, generator.banned] = 0
        parents, tokens = (support >= max(1, _SUPPORT * len(bad))).nonzero().T
        grown = totals[:, parents] + torch.stack([each[parents, tokens] for each in after])
        worth = _separation(grown[: len(bad)], grown[len(bad) :])
        if not (kept := _best(worth, parents.tolist())):
            break
        beam, totals = [[*beam[parents[i]], int(tokens[i])] for i in kept], grown[:, kept]
        found += zip(worth[kept].tolist(), beam, strict=True)
    if not found:
        raise InputError("the generator finds no reply likely after enough of the bad messages")
    return [reply for _, reply in sorted(found, reverse=True)[:_KEPT]]


def _separation(bad: Tensor, good: Tensor) -> Tensor:
    spread = (bad.var(0, correction=0) + good.var(0, correction=0)).sqrt()
    return (bad.mean(0) - good.mean(0)) / spread.clamp_min(1e-3)


def _best(worth: Tensor, parents: list[int]) -> list[int]:
    """The best few, but not many from one parent, or all replies would begin alike."""
    kept: list[int] = []
    limit = _CHILDREN if len(set(parents)) > 1 else _BEAM
    for index in worth.argsort(descending=True).tolist():
        if len(kept) < _BEAM and sum(parents[each] == parents[index] for each in kept) < limit:
            kept.append(index)
    return kept
