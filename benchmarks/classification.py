"""Accuracy on SST-2's development set, with and without privacy.

`--tune` evaluates on sentences from the training file that no run trains on.
"""

import argparse
import json
import random
from pathlib import Path

from selectivedp import JFTTrainer
from selectivedp.detect import detect_records
from selectivedp.records import Columns, read_records
from selectivedp.trainers.compare import RECIPES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--units", type=int, default=2000)
    parser.add_argument("--recipes", nargs="+", default=["none", "jft", "dpsgd"])
    parser.add_argument("--options", type=json.loads, default={}, help="by recipe, as JSON")
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()

    columns = Columns("sentence", label="label")
    train, unseen = (
        list(read_records(args.data / "sst2" / name, columns))
        for name in ("train.tsv", "glue_dev.tsv")
    )
    random.Random(0).shuffle(train)
    unseen, train = train[-500:] if args.tune else unseen, train[: args.units]
    if set(args.recipes) - {"none", "dpsgd"}:
        train = detect_records(train, "default")
    print("| Recipe | Accuracy | detected | detected_swap |\n|---|---|---|---|")
    for name in args.recipes:
        options = RECIPES[name] | args.options.get(name, {})
        trainer = JFTTrainer(args.model, train, detector="supplied", progress=False, **options)
        epsilon = trainer.train().privacy.epsilon
        figures = [f"{e:.2f}" if e else "none" for e in (epsilon.detected, epsilon.detected_swap)]
        accuracy = trainer.evaluate(unseen)["accuracy"]
        print(f"| {name} | {accuracy:.1%} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
