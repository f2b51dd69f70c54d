"""Saved persuaders on their held-out conversations: perplexity, and control of the strategy.

A strategy counts as used if the judge's classifier finds it in a raw sample, before any filter or
ranker. Not asked, the generator writes freely, and picks its own tag or none.
"""

import argparse
import random
from collections import Counter
from pathlib import Path
from statistics import fmean

from selectivedp_dialog import Chatbot, load_conversations
from selectivedp_dialog.data.load import split
from selectivedp_dialog.evaluation.automatic import perplexity, sample_turns
from selectivedp_dialog.persuasion.planner import Strategies


def control(bot: Chatbot, judge: Chatbot, turns: list, samples: int) -> None:
    """Each turn is asked for one strategy, and once for none."""
    names, generator, rng = bot.part(Strategies).names, bot.generator, random.Random(0)
    asked, free = {name: [] for name in names}, Counter()
    for index, (*context, _) in enumerate(turns):
        prefix, name = generator.read(context), names[index % len(names)]
        drawn = generator.sample(prefix.extended(generator.tag(name)), samples, rng)
        drawn += generator.sample(prefix, samples, rng, may_tag=True)
        replies = [(each.text, context[-1].content, len(context)) for each in drawn]
        used = judge.part(Strategies).classifier.used(replies)
        asked[name] += [name in each for each in used[:samples]]
        free.update(name for each in used[samples:] for name in set(each))
    rows = {name: (fmean(asked[name]), free[name] / len(turns) / samples) for name in names}
    rows["mean"] = tuple(map(fmean, zip(*rows.values(), strict=True)))
    print("| Strategy | Asked | Not asked |\n|---|---|---|")
    for name, (wanted, anyway) in rows.items():
        print(f"| {name} | {wanted:.0%} | {anyway:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bot", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--judge", type=Path, required=True, help="a bot with the same holdout")
    parser.add_argument("--turns", type=int, default=60)
    parser.add_argument("--samples", type=int, default=8)
    args = parser.parse_args()

    bots = {name: Chatbot(name) for name in (args.bot, args.judge, "distilbert/distilgpt2")}
    settings = bots[args.bot].settings
    conversations = load_conversations(args.data / "persuasionforgood")
    unseen = split(conversations, settings.holdout, settings.seed)[1]
    labelled = [each for each in unseen if each.sentences]
    for name, bot in bots.items():
        print(
            f"{name}: perplexity {perplexity(bot, labelled):.2f} on {len(labelled)} conversations"
        )
    control(bots[args.bot], bots[args.judge], sample_turns(unseen, args.turns), args.samples)


if __name__ == "__main__":
    main()
