"""How often replies repeat or contradict, before and after refinement, with and without the filter.

The judges are not the filter's. A sentence of four words or more repeats if its MiniLM embedding
has a cosine of 0.8 with an earlier one of the bot's. It contradicts if BART-large-MNLI says so of
the nearest earlier statement, when their cosine is 0.5 or more. Each turn counts once, as the mean
over its samples, or over those that the filter leaves.
"""

import argparse
import random
from pathlib import Path
from statistics import fmean

from selectivedp_dialog import Chatbot, Consistency, load_conversations
from selectivedp_dialog.data.load import split
from selectivedp_dialog.evaluation.agreement import mean_by_item
from selectivedp_dialog.evaluation.automatic import sample_turns
from selectivedp_dialog.pipeline.encoders import SMALL_ENCODER, public_classifier, public_embedder
from selectivedp_dialog.text import distinct, sentences, words

DRAWS = 20  # of one reply a turn, for distinct-2


def judged(context: list, texts: list[str]) -> list[tuple[bool, bool]]:
    """Whether each reply repeats, and whether it contradicts."""
    embed, nli = public_embedder(SMALL_ENCODER), public_classifier("facebook/bart-large-mnli")
    own = (
        s for message in context if message.role == "assistant" for s in sentences(message.content)
    )
    old = [each for each in own if len(words(each)) > 3]
    new = [(i, s) for i, text in enumerate(texts) for s in sentences(text) if len(words(s)) > 3]
    repeats, pairs = set(), []
    cosines = embed([sentence for _, sentence in new]) @ embed(old).T
    for (index, sentence), row in zip(new, cosines if old else [], strict=False):
        nearest = old[row.argmax()]
        repeats |= {index} if row.max() >= 0.8 else set()
        if row.max() >= 0.5 and "?" not in sentence + nearest:
            pairs.append((index, nearest, sentence))
    verdicts = nli.logits([p[1] for p in pairs], [p[2] for p in pairs]).argmax(-1)
    wrong = {p[0] for p, v in zip(pairs, verdicts, strict=True) if nli.labels[v] == "contradiction"}
    return [(index in repeats, index in wrong) for index in range(len(texts))]


def report(name: str, turns: list[list[tuple[str, tuple[bool, bool]]]]) -> None:
    rng = random.Random(0)
    either = mean_by_item([[any(faults) for _, faults in turn] for turn in turns])
    kinds = [fmean(fmean(faults[kind] for _, faults in turn) for turn in turns) for kind in (0, 1)]
    varied = fmean(distinct([rng.choice(turn)[0] for turn in turns], 2) for _ in range(DRAWS))
    length = fmean(fmean(len(words(text)) for text, _ in turn) for turn in turns)
    print(
        f"| {name} | {either:.1%} | {kinds[0]:.1%} | {kinds[1]:.1%} | {varied:.3f} | {length:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bots", type=Path, nargs="+", help="a bot, and the same after `refine`")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--turns", type=int, default=150)
    args = parser.parse_args()

    conversations = load_conversations(args.data / "persuasionforgood")
    print("| Replies | Either | Repeat | Contradict | Distinct-2 | Words |\n" + "|---" * 6 + "|")
    for folder in args.bots:
        bot, rng, plain, kept = Chatbot(folder), random.Random(0), [], []
        unseen = split(conversations, bot.settings.holdout, bot.settings.seed)[1]
        for *context, _ in sample_turns(unseen, args.turns):
            samples = bot.generator.sample(bot.generator.read(context), 8, rng, may_tag=True)
            texts = [each.text for each in samples]
            plain.append(list(zip(texts, judged(context, texts), strict=True)))
            faults = Consistency().faults(context, texts)
            left = [each for each, fault in zip(plain[-1], faults, strict=True) if not fault]
            kept.append(left or plain[-1])
        report(folder.name, plain)
        report(f"{folder.name}, filtered", kept)


if __name__ == "__main__":
    main()
