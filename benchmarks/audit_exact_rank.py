"""Exact exposure among a million six-digit values, against scoring them in plain batches.

The plain time is extrapolated from a random sample, whose scores also check the exact ones.
"""

import argparse
import random
import time

import numpy as np
import torch

from selectivedp.attacks import Scorer, exact_rank, plant_canaries
from selectivedp.encoding import Encoder
from selectivedp.engine.forward import tuned
from selectivedp.models import load_model
from selectivedp.records import Record


def plain_scores(model, encoder, texts, batch_size=64):
    """Whole sequences, sorted by length so that there is hardly any padding."""
    rows = [[encoder.start_id, *tokens] for tokens in encoder.tokenize(texts)]
    scores = np.zeros(len(rows))
    for length in set(map(len, rows)):
        chosen = [index for index, row in enumerate(rows) if len(row) == length]
        for start in range(0, len(chosen), batch_size):
            batch = chosen[start : start + batch_size]
            tokens = torch.tensor([rows[index] for index in batch])
            log_probs = model(tokens[:, :-1], use_cache=False).logits.log_softmax(-1)
            scores[batch] = log_probs.gather(2, tokens[:, 1:, None]).sum((1, 2)).numpy()
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not needed")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--sample", type=int, default=512)
    args = parser.parse_args()
    model, tokenizer = load_model(args.model)
    _, [canary] = plant_canaries(
        [], seed=0, shapes=["digits"], copies=[1], count=1, detected=[True]
    )
    rng, scorer = random.Random(1), Scorer(model, tokenizer, bf16=False)
    values = [canary.space.draw(rng) for _ in range(args.sample)]
    [answer] = scorer.answer([(Record(canary.opening), values)])  # also warms up

    start = time.perf_counter()
    with tuned(model), torch.no_grad():
        plain = plain_scores(model, Encoder(tokenizer), [canary.opening + v for v in values])
    plain_seconds = (time.perf_counter() - start) * canary.space.size / args.sample
    print(f"plain batches: {plain_seconds:,.0f} s, extrapolated")
    print(f"largest disagreement: {np.ptp(answer.log_prob - plain):.1e} nats", flush=True)

    before, start = scorer.forward_tokens, time.perf_counter()
    rank = exact_rank(scorer, canary)
    seconds, tokens = time.perf_counter() - start, scorer.forward_tokens - before
    print(f"rank {rank:,} of {canary.space.size:,}: {tokens:,} forward tokens")
    print(f"exact: {seconds:.0f} s, {plain_seconds / seconds:.0f} times as fast")


if __name__ == "__main__":
    main()
