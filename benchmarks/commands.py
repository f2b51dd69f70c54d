"""Seconds and peak memory of every command, on a small input, a usual one and ten times that.

Each runs in a process of its own, so start-up is included. The last column is the large run's time
over the usual one's: above 10, time would grow faster than the input.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import inputs

REAL = "distilbert/distilgpt2"
TRAIN = "selectivedp train labelled.jsonl --out out --detector supplied --model"
BOT = "--model ../tiny --out out --detector fast"


class Command(NamedTuple):
    """`sizes` are the small and the usual count of what is `counted`."""

    line: str
    counted: str = "records"
    sizes: tuple[int, int] = (20, 1000)


def for_bots(line: str) -> Command:
    return Command(f"selectivedp-dialog {line}", "chats", (10, 50))


COMMANDS = {
    "--help": Command("selectivedp --help", ""),
    "dialog --help": Command("selectivedp-dialog --help", ""),
    "account": Command("selectivedp account --sample-rate 0.01 --epsilon 1 --steps {n}", "steps"),
    "detect": Command("selectivedp detect records.jsonl --out out"),
    "redact": Command(
        "selectivedp redact records.jsonl --out o.jsonl --detector fast --with fakes"
    ),
    "preview": Command("selectivedp preview records.jsonl --out out.html"),
    "label": Command("selectivedp label records.jsonl --out out.txt"),
    "measure": Command("selectivedp measure labelled.jsonl", sizes=(20, 200)),
    "train --dry-run": Command(f"selectivedp train records.jsonl --model {REAL} --dry-run"),
    "train, one step": Command(f"{TRAIN} {REAL} --max-steps 1"),
    "train, tiny": Command(f"{TRAIN} ../tiny --holdout 0.1"),
    "train, lstm": Command(f"{TRAIN} lstm --max-steps 5"),
    "audit": Command(
        f"selectivedp audit {REAL} --members records.jsonl --non-members unseen.jsonl --out out"
    ),
    "compare": Command(f"{TRAIN.replace('train', 'compare')} ../tiny --max-steps 2"),
    "dialog train": for_bots(f"train chats.jsonl {BOT} --max-steps 2"),
    "dialog chat": Command(f"selectivedp-dialog chat --model {REAL} --seed 0", "messages", (1, 10)),
    "dialog evaluate": for_bots("evaluate chats.jsonl --model ../tiny --turns 40"),
    "dialog refine": for_bots(f"refine chats.jsonl {BOT} --turns 40"),
    "dialog imitate": for_bots(f"imitate picks.jsonl {BOT} --max-steps 2"),
    "dialog autoreply": for_bots(f"autoreply chats.jsonl {BOT}"),
    "dialog learn": for_bots(f"learn chats.jsonl {BOT} --max-steps 2"),
    "dialog emotion": for_bots(f"emotion chats.jsonl {BOT} --hred --max-steps 2"),
}


def write_inputs(folder: Path, data: Path, count: int, command: str) -> None:
    makers = {
        "labelled.jsonl": lambda: inputs.records(data, count),
        "records.jsonl": lambda: [each["text"] for each in inputs.records(data, count)],
        "unseen.jsonl": lambda: [each["text"] for each in inputs.records(data, count, seed=1)],
        "chats.jsonl": lambda: inputs.conversations(data, count),
        "picks.jsonl": lambda: inputs.demonstrations(data, count),
    }
    for name in makers.keys() & command.split():
        inputs.write(folder / name, makers[name]())
    inputs.write(folder / "said.txt", inputs.sentences(data)[:count])


def run(command: str, folder: Path) -> tuple[float, float]:
    """Seconds, and peak gigabytes."""
    program, *arguments = command.split()
    with (folder / "said.txt").open() as said, (folder / "log").open("w") as log:
        streams = {"stdin": said, "stdout": log, "stderr": log}
        start = time.perf_counter()
        child = subprocess.Popen(
            [Path(sys.executable).with_name(program), *arguments], cwd=folder, **streams
        )
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{(folder / 'log').read_text()}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=COMMANDS, metavar="NAME")
    args = parser.parse_args()

    print("| Command | Sizes | Small | Usual | Large | Peak GB | Large / usual |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as root:
        # In a process of its own: a child's peak memory starts from its parent's.
        make = "import inputs, sys; inputs.tiny_model(sys.argv[1])"
        subprocess.run(
            [sys.executable, "-c", make, Path(root, "tiny")], cwd=sys.path[0], check=True
        )
        for name in args.only:
            command, counted, (small, usual) = COMMANDS[name]
            counts, found = (small, usual, 10 * usual), []
            for count in counts:
                with tempfile.TemporaryDirectory(dir=root) as folder:
                    write_inputs(Path(folder), args.data, count, command)
                    found.append(run(command.format(n=count), Path(folder)))
            sizes = counted and f"{' / '.join(map('{:,}'.format, counts))} {counted}"
            seconds = " | ".join(f"{each:.1f}" for each, _ in found)
            ratio = found[2][0] / found[1][0]
            print(
                f"| `{name}` | {sizes} | {seconds} | {found[2][1]:.1f} | {ratio:.1f} |", flush=True
            )


if __name__ == "__main__":
    main()
