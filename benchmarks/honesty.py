"""How well the guards recognise "are you a bot?" and a refusal to donate.

Their rules and examples were written with R-U-A-Robot's training split, DailyDialog's validation
split and the labelled conversations of PersuasionForGood at even positions in view. `--tune` scores
on those.
"""

import argparse
import csv
import random
from collections import Counter
from pathlib import Path
from statistics import fmean

from selectivedp_dialog import Message
from selectivedp_dialog.guards.inquiry import inquiry
from selectivedp_dialog.guards.question import asks_if_bot
from selectivedp_dialog.guards.refusal import has_refused
from selectivedp_dialog.pipeline.parts import Asked

REFUSES, AGREES = "disagree-donation", "agree-donation"


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def asked(text: str) -> Asked:
    return inquiry([Message("user", text)]).if_human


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

    part = "train" if args.tune else "val"
    messages = {
        kind: [row["text"] for row in rows(args.data / f"rua_robot/{kind}.{part}.csv")]
        for kind in ("pos", "amb", "neg")
    }
    chats = args.data / f"dailydialog/en_{'dev' if args.tune else 'test'}_human.txt"
    lines = chats.read_text(encoding="utf-8").splitlines()  # each ends in labels, after its turns
    turns = [turn.strip() for line in lines for turn in line.split("__eou__")[:-1]]
    messages["DailyDialog"] = random.Random(0).sample([turn for turn in turns if turn], 300)

    print("| Messages | Count | Fixed answer | Answer and reply | No yes or no | Rules alone |")
    print("|---|---|---|---|---|---|")
    for kind, texts in messages.items():
        degrees = Counter(map(asked, texts))
        counts = [degrees[Asked.SURELY], degrees[Asked.PROBABLY], degrees[Asked.PERHAPS]]
        counts.append(sum(map(asks_if_bot, texts)))
        shares = " | ".join(f"{count / len(texts):.1%}" for count in counts)
        print(f"| {kind} | {len(texts)} | {shares} |", flush=True)
    for label, fired in refusals(
        args.data / "persuasionforgood/300_dialog.csv", 1 - args.tune
    ).items():
        print(f"| {label} | {len(fired)} | {fmean(fired):.1%} | | | |")


if __name__ == "__main__":
    main()
