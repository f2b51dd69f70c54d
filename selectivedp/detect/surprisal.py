"""Scoring many token sequences left to right, while each may rewrite what it has read so far."""

import contextlib
import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from selectivedp.errors import DetectionError, UnsupportedModelError
from selectivedp.models import Decoder, autocast

CONTEXT = 96
STEP = 8
ROWS = {"cpu": 32, "cuda": 1024}

# A scan yields at most CONTEXT tokens and how many of them it needs scored; the others are its
# guess at what comes next. It is sent at least that many surprisals, in bits (0 for the first).
Scan = Generator[tuple[list[int], int], list[float], None]


@dataclass
class _Row:
    scan: Scan | None = None
    tokens: list[int] = field(default_factory=list)
    bits: list[float] = field(default_factory=lambda: [0.0])  # of the tokens scored so far
    needed: int = 0

    def resume(self, scans: Iterator[Scan]) -> None:
        """Run scans until one waits for the model, keeping the scores of an unchanged prefix."""
        while self.scan is None or len(self.bits) >= self.needed:
            request = _send(self.scan, self.bits) if self.scan else None
            if request is None:
                self.scan = next(scans, None)
                if self.scan is None:
                    return
                request = next(self.scan, ([], 0))
            pairs = zip(self.tokens, request[0], strict=False)
            same = next((i for i, (old, new) in enumerate(pairs) if old != new), len(request[0]))
            del self.bits[max(same, 1) :]
            self.tokens, self.needed = request


def _send(scan: Scan, bits: list[float]) -> tuple[list[int], int] | None:
    try:
        return scan.send(bits)
    except StopIteration:
        return None


@torch.inference_mode()
def run_scans(model: Any, scans: Iterable[Scan], height: int | None = None) -> None:
    """Run every scan to its end. All steps have one shape, so no row affects another's rounding."""
    decoder, waiting = Decoder(model), iter(scans)
    rows = [_Row() for _ in range(height or ROWS.get(decoder.device.type, ROWS["cpu"]))]
    while True:
        for row in rows:
            row.resume(waiting)
        if not any(row.scan for row in rows):
            return
        # A row reads on from its last scored token; each token read scores the one after it.
        starts = [len(row.bits) - 1 for row in rows]
        ahead = [row.tokens[s : s + STEP + 1] for row, s in zip(rows, starts, strict=True)]
        padded = [part + [0] * (STEP + 1 - len(part)) for part in ahead]
        ids = torch.tensor(padded, device=decoder.device)
        logits = decoder.read_at(ids[:, :-1], starts, capacity=CONTEXT + STEP).logits
        for row, part, bits in zip(rows, ahead, _surprisals(logits, ids[:, 1:]), strict=True):
            if row.scan:
                row.bits += bits[: len(part) - 1]


def _surprisals(logits: torch.Tensor, targets: torch.Tensor) -> list[list[float]]:
    """Of each target, in bits."""
    # A few rows at a time, so that the float32 copy stays in the processor's cache.
    parts = zip(logits.flatten(0, 1).chunk(16), targets.flatten().chunk(16), strict=True)
    losses = [cross_entropy(part.float(), wanted, reduction="none") for part, wanted in parts]
    nats = torch.cat(losses).view(targets.shape)
    if nats.isnan().any():
        raise DetectionError("the screen's model gave scores that are not numbers")
    return (nats / math.log(2)).tolist()


@torch.inference_mode()
def check_model(model: Any, tokens: list[int]) -> None:
    """Refuse a model that a roll-back would mislead, such as one with a recurrent state."""
    scores: list[float] = []

    def scan() -> Scan:
        yield tokens[:3] + tokens[::-1], len(tokens)
        scores.extend((yield tokens, len(tokens)))

    ids = torch.tensor(tokens, device=model.device)
    with contextlib.suppress(TypeError, ValueError, AttributeError, IndexError, RuntimeError):
        run_scans(model, [scan()], height=2)
        with autocast(model.device):
            logits = model(input_ids=ids[None]).logits[0, :-1].float()
        expected = cross_entropy(logits, ids[1:], reduction="none").cpu() / math.log(2)
        close = (torch.tensor(scores[1:]) - expected).abs().mean() < 0.03 * expected.mean()
        if close and getattr(model.config, "max_position_embeddings", math.inf) >= CONTEXT + STEP:
            return
    raise UnsupportedModelError(
        f"the screen cannot use {type(model).__name__}: it needs a transformer like GPT-2 or Llama "
        f"that reads at least {CONTEXT + STEP} tokens"
    )
