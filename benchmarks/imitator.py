"""The imitator's accuracy on Refine and Imitate's demonstrations, in five folds by conversation."""

import argparse
import ast
import csv
from pathlib import Path
from statistics import fmean

from selectivedp_dialog import Chatbot, imitate
from selectivedp_dialog.mistakes.imitator import PICKED, Imitator


def demonstrations(path: Path) -> list[dict]:
    """A conversation starts where the context gets shorter."""
    rows, number, before = [], 0, 0
    with path.open(encoding="utf-8", newline="") as file:
        for row in (each for each in csv.DictReader(file) if each["sent"]):
            context = ast.literal_eval(row["context"])
            number, before = number + (len(context) < before), len(context)
            texts = {
                "message": " ".join(context[-1] if context else []),
                "reply": " ".join(ast.literal_eval(row["sent"])),
            }
            rows.append({"conversation": number, "picked": row["pick_or_not"] == "True", **texts})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--method", default="jft")
    args = parser.parse_args()

    rows, right = demonstrations(args.data / "refine_imitate_demos/demonstration.csv"), []
    bot = Chatbot("distilbert/distilgpt2")
    for fold in range(5):
        imitate(
            bot,
            [r for r in rows if r["conversation"] % 5 != fold],
            method=args.method,
            progress=False,
        )
        unseen, classifier = (
            [r for r in rows if r["conversation"] % 5 == fold],
            bot.part(Imitator).classifier,
        )
        logits = classifier.logits([r["message"] for r in unseen], [r["reply"] for r in unseen])
        found = [classifier.labels[index] == PICKED for index in logits.argmax(-1)]
        right += [row["picked"] == each for row, each in zip(unseen, found, strict=True)]
        share = fmean(row["picked"] for row in rows if row["conversation"] % 5 <= fold)
        print(
            f"{len(right)} candidates: {fmean(right):.1%}, majority {max(share, 1 - share):.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
