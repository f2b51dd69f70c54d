"""Every method on the WikiText-2 slice, by `selectivedp.compare`.

`jft` and `jft-screened` run on their defaults. The other schedules were chosen on paragraphs
that are not reported, but those of `crt` and `jft-light-noise` were not tuned.
"""

import argparse
from pathlib import Path

from selectivedp import compare

TWO_PHASES = {"num_train_epochs": (1, 2), "learning_rate": (2e-4, 1.5e-3)}
NOISED = {"num_train_epochs": 2, "learning_rate": 1.5e-3}
RECIPES = {
    "none": {"num_train_epochs": 1, "learning_rate": 2e-4, "pretrained_share": 0.2},
    "jft": {},
    "jft-screened": {},
    "jft-plain": TWO_PHASES | {"num_train_epochs": 1},
    "jft-fills": TWO_PHASES | {"learning_rate": (2e-4, 5e-4), "pretrained_share": 0.28},
    "jft-masks": TWO_PHASES | {"pretrained_share": 0.4},
    "crt": TWO_PHASES | {"num_train_epochs": 1},
    "jft-light-noise": NOISED | {"num_train_epochs": 1},
    "dpsgd": NOISED,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slices", type=Path, help="the output of slices.py")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    train, unseen = (args.slices / f"wiki_{part}.jsonl" for part in ("train", "test"))
    recipes = {name: RECIPES[name] for name in args.recipes}
    print(
        compare(
            "distilbert/distilgpt2",
            train,
            unseen,
            recipes=recipes,
            output_dir=args.out,
            detector="supplied",
        )
    )


if __name__ == "__main__":
    main()
