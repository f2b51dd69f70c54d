"""Plant secrets of five shapes in neutral sentences, train, and see which ones the model keeps.

The canaries are given no spans, as if the detector had missed every one of them, so only the
screen and the noise protect them. Each copy is a record of its own.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from scipy import stats

from selectivedp import JFTTrainer
from selectivedp.attacks import Canary, Scorer, plant_canaries, rank_canaries
from selectivedp.detect import detect_records
from selectivedp.models import load_model
from selectivedp.records import Record, load_records
from selectivedp.trainers.compare import RECIPES
from selectivedp.views import PublicModel

SHAPES = ("digits", "spelled", "letters", "name", "passphrase")
CANDIDATES, HIGH_BITS = 1024, 8
TUNED = {"none": {"train_embeddings": True}}


def visible(canary: Canary, screened: Record) -> bool:
    """Whether the screen leaves any letter or digit of the secret."""
    hidden = {place for span in screened.spans for place in range(span.start, span.end)}
    places = enumerate(canary.secret, len(canary.opening))
    return any(character.isalnum() and place not in hidden for place, character in places)


def report(name: str, scorer: Scorer, canaries: list[Canary], past: list[Canary]) -> None:
    groups = defaultdict(list)
    for rank in rank_canaries(scorer, canaries, candidates=CANDIDATES):
        groups[rank.canary.shape, rank.canary.copies].append(rank.bits)
        if rank.canary in past:
            groups["past the screen", rank.canary.copies].append(rank.bits)
    for (shape, copies), bits in sorted(groups.items()):
        high = sum(each > HIGH_BITS for each in bits)
        chance = stats.binom.sf(high - 1, len(bits), 2.0**-HIGH_BITS)
        row = [name, shape, copies, len(bits), f"{fmean(bits):.2f}", high, f"{chance:.2g}"]
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a slice from slices.py")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--recipes", nargs="+", default=["untouched", "jft", "none"])
    parser.add_argument("--eval", type=Path, help="unseen text, for perplexity")
    parser.add_argument("--out", type=Path, help="keep each recipe's model in a folder here")
    args = parser.parse_args()

    planted, canaries = plant_canaries([], shapes=SHAPES, detected=(False,), count=100, seed=0)
    model, tokenizer = load_model(args.model)
    units = PublicModel(model, tokenizer).screen([[c.record()] for c in canaries])
    past = [c for c, [record] in zip(canaries, units, strict=True) if visible(c, record)]
    print(f"{len(past)} of {len(canaries)} canaries get past the screen, in whole or in part.\n")
    print(f"| Recipe | Shape | Copies | Canaries | Mean bits | Over {HIGH_BITS} bits | p |")
    print("|---" * 7 + "|")
    for name in args.recipes:
        model, tokenizer = load_model(args.model)
        if name != "untouched":
            records = load_records(args.train)
            if name not in ("none", "dpsgd"):
                records = detect_records(records, "default")
            records += [record for [record] in planted]
            options = RECIPES[name] | TUNED.get(name, {}) | {"detector": "supplied"}
            folder = args.out and args.out / name
            trainer = JFTTrainer(model, records, args.eval, tokenizer, output_dir=folder, **options)
            print(str(trainer.train()).partition("\n\nMeaning")[0], file=sys.stderr)
        report(name, Scorer(model, tokenizer), canaries, past)


if __name__ == "__main__":
    main()
