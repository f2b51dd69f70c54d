"""What do the audit's ordinary sentences show of each way to train?

Counts the sentences that the screen leaves whole. Then trains and audits a model with each recipe
that is named, on simulated chats of the demo's size, or with --data on the start of ABCD's.
"""

import argparse
from pathlib import Path

from selectivedp import JFTTrainer
from selectivedp.attacks import plant_canaries
from selectivedp.attacks.canaries import UNITS_FOR_A_PASS
from selectivedp.models import load_model
from selectivedp.records import load_records
from selectivedp.simulate import support_chats
from selectivedp.views import PublicModel

CHATS, HOLDOUT = 320, 0.25
RECIPES = {"default": {}, "screened": {"first_phase": "screened"}, "none": {"method": "none"}}


def chats(data: Path | None) -> list[str]:
    if data is None:
        return [chat["text"] for chat in support_chats(CHATS)]
    records = load_records(data / "abcd" / "fresh_train.jsonl")[:CHATS]
    return [record.text[:400] for record in records]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=[])
    parser.add_argument("--runs", type=int, default=1, help="of each recipe, with new canaries")
    args = parser.parse_args()

    _, canaries = plant_canaries([()] * UNITS_FOR_A_PASS, seed=0)
    units = [[canary.record()] for canary in canaries if canary.is_ordinary]
    screened = PublicModel(*load_model(args.model)).screen(units)
    whole = sum(not record.spans for [record] in screened)
    print(f"The screen leaves {whole} of {len(units)} sentences whole.")

    if args.recipes:
        print("\n| Recipe | AUC | Advantage | Result for the sentences | Verdict |")
    for name in args.recipes:
        options = RECIPES[name] | {"holdout": HOLDOUT, "audit": True, "progress": False}
        for _ in range(args.runs):
            audit = JFTTrainer(args.model, chats(args.data), **options).train().audit.to_dict()
            found = audit["canaries"]["sentences"]
            advantage = "{value:.2f} ({low:.2f} to {high:.2f})".format(**found["advantage"])
            row = [name, f"{found['auc']:.2f}", advantage, found["outcome"], audit["verdict"]]
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
