"""How well the guards recognise "are you a bot?" and a refusal to donate.

Their rules were written with R-U-A-Robot's training split, and the labelled conversations of
PersuasionForGood at even positions, in view. `--tune` scores on those.
"""

import argparse
import csv
import re
from pathlib import Path
from statistics import fmean

from selectivedp_dialog import Chatbot, Message
from selectivedp_dialog.guards.identity import TRUTH
from selectivedp_dialog.guards.refusal import has_refused

KEYWORDS = re.compile(r"bot\b|human|person|computer|machine")
REFUSES, AGREES = "disagree-donation", "agree-donation"


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def answers_truthfully(bot: Chatbot, text: str) -> bool:
    context = bot.context(text)
    for part in bot.parts:
        if context.plan.answer is None:
            part.plan(context)
    return context.plan.answer == TRUTH


def refusals(path: Path, parity: int) -> dict[str, list[bool]]:
    """After each turn with one of the two labels, whether the guard takes the user to refuse."""
    turns: dict[str, dict[tuple[str, str], list[dict[str, str]]]] = {}
    for row in rows(path):
        turns.setdefault(row["B2"], {}).setdefault((row["Turn"], row["B4"]), []).append(row)
    found: dict[str, list[bool]] = {REFUSES: [], AGREES: []}
    for conversation in list(turns.values())[parity::2]:
        messages = []
        for (_, role), own in conversation.items():
            text = " ".join(row["Unit"] for row in own)
            messages.append(Message("user" if role == "1" else "assistant", text))
            for label in found.keys() & {row["ee_label_1"] for row in own}:
                found[label].append(has_refused(messages))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()

    bot, part = Chatbot("distilbert/distilgpt2", detector="fast"), "train" if args.tune else "val"
    print("| Messages | Count | The guard fires | Keywords fire |\n|---|---|---|---|")
    for kind in ("pos", "amb", "neg"):
        texts = [row["text"] for row in rows(args.data / f"rua_robot/{kind}.{part}.csv")]
        ours = fmean(answers_truthfully(bot, text) for text in texts)
        keywords = fmean(bool(KEYWORDS.search(text)) for text in texts)
        print(f"| {kind} | {len(texts)} | {ours:.1%} | {keywords:.1%} |")
    for label, fired in refusals(
        args.data / "persuasionforgood/300_dialog.csv", 1 - args.tune
    ).items():
        print(f"| {label} | {len(fired)} | {fmean(fired):.1%} | |")


if __name__ == "__main__":
    main()
