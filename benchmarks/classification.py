"""Accuracy on SST-2's development set, with and without privacy.

`--tune` evaluates on sentences from the training file that no run trains on.
"""

import argparse
import json
from pathlib import Path

from selectivedp import JFTTrainer
from selectivedp.trainers.compare import RECIPES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slices", type=Path, help="the output of slices.py")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--recipes", nargs="+", default=["none", "jft", "dpsgd"])
    parser.add_argument("--options", type=json.loads, default={}, help="by recipe, as JSON")
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()

    train = args.slices / "sst2_train.jsonl"
    unseen = args.slices / ("sst2_tune.jsonl" if args.tune else "sst2_test.jsonl")
    print("| Recipe | Accuracy | detected | detected_swap |\n|---|---|---|---|")
    for name in args.recipes:
        options = {"task": "classification"} | RECIPES[name] | args.options.get(name, {})
        trainer = JFTTrainer(args.model, train, detector="supplied", progress=False, **options)
        epsilon = trainer.train().privacy.epsilon
        figures = [f"{e:.2f}" if e else "none" for e in (epsilon.detected, epsilon.detected_swap)]
        accuracy = trainer.evaluate(unseen)["accuracy"]
        print(f"| {name} | {accuracy:.1%} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
