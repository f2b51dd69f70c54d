"""PABST on PersonaChat's contexts, with ROCStories. Each row is the best pass's reply.

Overlap is the share of the story's topical words in the reply. Entailment of the persona sentence
is judged by BART-large-MNLI, which the decoding does not use.
"""

import argparse
import json
import math
import random
import tempfile
import time
from pathlib import Path
from statistics import fmean

from selectivedp_dialog import Chatbot, Message, Persona
from selectivedp_dialog.persona.decoding import Pabst
from selectivedp_dialog.persona.stories import Stories
from selectivedp_dialog.pipeline.encoders import NLI_MODEL, public_classifier
from selectivedp_dialog.text import content_words, distinct

SETTINGS = ((0.5, 1), (1, 0), (1, 1), (5, 1))


def dialogues(data: Path) -> list[tuple[list[str], list[Message]]]:
    """Each persona, with the first three turns."""
    found = []
    for line in (
        (data / "personachat/valid_self_original_no_cands.txt")
        .read_text(encoding="utf-8")
        .splitlines()
    ):
        found += [([], [])] if line.startswith("1 ") else []
        text = line.partition(" ")[2]
        if "\t" in text:
            found[-1][1].extend(map(Message, ("user", "assistant"), text.split("\t")))
        else:
            found[-1][0].append(text.partition(": ")[2])
    return [(persona, messages[:3]) for persona, messages in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--contexts", type=int, default=30)
    parser.add_argument("--tune", action="store_true", help="use other dialogues")
    parser.add_argument("--time", action="store_true", help="time whole replies instead")
    args = parser.parse_args()

    rows = map(
        json.loads, (args.data / "rocstories/dev.jsonl").read_text(encoding="utf-8").splitlines()
    )
    told = [
        " ".join(r["sentences"]).replace(" .", ".").replace(" ,", ",")
        for r in rows
        if r["sentences"][0].startswith(("i ", "my "))
    ]
    chosen = random.Random(0).sample(dialogues(args.data)[args.tune :: 2], args.contexts)
    bot, stories, found = Chatbot("distilbert/distilgpt2", seed=0), Stories(told), {}
    if not args.time:
        bot.generator.max_tokens = 30
    decoder = Pabst(bot.generator, public_classifier(NLI_MODEL))
    for seed, (persona, messages) in enumerate(chosen):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "persona.txt").write_text("\n".join(persona), encoding="utf-8")
            part = Persona(Path(folder, "persona.txt"))
        part.stories, context = stories, bot.context(messages)
        if args.time:
            bot.parts.append(part)
            start, _ = time.perf_counter(), bot.reply(messages)
            print(f"{time.perf_counter() - start:.1f} s")
            bot.parts.remove(part)
            continue
        part.plan(context)
        plan = context.plan
        for decoder.lambda_d, decoder.lambda_c in SETTINGS:
            first, *passes = decoder.decode(context.planned, plan.persona, plan.story, seed)
            best = passes[decoder.merits(context.planned, passes, plan.persona).argmax()]
            for name, tokens in {
                "the generator": first,
                f"{decoder.lambda_d}, {decoder.lambda_c}": best,
            }.items():
                loss = -float(context.planned.score([tokens]).sum())
                found.setdefault(name, {})[seed] = (
                    bot.generator.written(tokens).text,
                    loss,
                    len(tokens),
                    plan,
                )
    judge = None if args.time else public_classifier("facebook/bart-large-mnli")
    print(
        "| lambda_d, lambda_c | Distinct-2 | Perplexity | Overlap | Entailment |\n"
        + "|---" * 5
        + "|"
    )
    for name, replies in found.items():
        texts, losses, counts, plans = zip(*replies.values(), strict=True)
        overlap = fmean(
            len(content_words(t) & content_words(p.story)) / len(content_words(p.story))
            for t, p in zip(texts, plans, strict=True)
        )
        entailed = fmean(
            map(math.exp, judge.log_chances("entailment", texts, [p.persona for p in plans]))
        )
        print(
            f"| {name} | {distinct(texts, 2):.3f} | {math.exp(sum(losses) / sum(counts)):.1f}",
            f"| {overlap:.0%} | {entailed:.0%} |",
            *texts[: 3 * args.tune],
        )


if __name__ == "__main__":
    main()
