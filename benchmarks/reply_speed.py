"""Seconds for a reply of 8 candidates of up to 30 tokens after 10 turns, beside transformers.

The peer is `generate` with `num_return_sequences`, which reads the context for each candidate. It
runs in float32, as a model loads, and only samples, where a reply also plans, filters and ranks.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import torch

from selectivedp_dialog import Chatbot, load_conversations


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def plain(bot: Chatbot, messages: list) -> None:
    generator = bot.generator
    ids, stops = torch.tensor([generator.prompt(messages)]), generator.stops.tolist()
    generator.model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        do_sample=True,
        temperature=generator.temperature,
        top_p=generator.top_p,
        num_return_sequences=8,
        max_new_tokens=30,
        eos_token_id=stops,
        pad_token_id=stops[0],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bots", nargs="+")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--contexts", type=int, default=8)
    args = parser.parse_args()

    conversations = load_conversations(args.data / "persuasionforgood")[-args.contexts - 1 :]
    first, *contexts = [each.messages()[:10] for each in conversations]
    print("| Bot | Median reply | Slowest | `generate` alone |\n|---|---|---|---|")
    for name in args.bots:
        bot = Chatbot(name, seed=0)
        bot.generator.max_tokens = 30
        bot.reply(first), plain(bot, first)
        ours = [seconds(partial(bot.reply, each)) for each in contexts]
        peer = median(seconds(partial(plain, bot, each)) for each in contexts)
        ratio = peer / median(ours)
        print(f"| {name} | {median(ours):.2f} | {max(ours):.2f} | {peer:.2f} ({ratio:.1f}x) |")


if __name__ == "__main__":
    main()
