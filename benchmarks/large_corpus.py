"""Time and peak memory to read, detect and sample short records, at several sizes.

Each size runs `selectivedp train` in a process of its own, with a tiny model and two steps a
phase, so that nearly all the work is preparation.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRAIN = (
    "-m selectivedp train data.jsonl --out out --model lstm --hidden-size 8 --vocab-size 300 "
    "--detector digits --first-phase plain --replacement fakes --max-steps 2 --unit user"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--records", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    args = parser.parse_args()

    with (args.data / "abcd/fresh_train.jsonl").open(encoding="utf-8") as file:
        turns = [turn for line in file for turn in json.loads(line)["text"].splitlines()]
    print("| Records | Seconds | Peak GB |\n|---|---|---|")
    for count in args.records:
        rng = random.Random(0)
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "data.jsonl").open("w", encoding="utf-8") as file:
                for index in range(count):
                    text = f"{rng.choice(turns)} Order {rng.randrange(10**8)}."
                    print(json.dumps({"text": text, "user": f"u{index}"}), file=file)
            start = time.perf_counter()
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            run = subprocess.Popen([sys.executable, *TRAIN.split()], cwd=folder, **quiet)
            _, status, usage = os.wait4(run.pid, 0)
            seconds = time.perf_counter() - start
        if status:
            sys.exit(f"training on {count:,} records failed")
        print(f"| {count:,} | {seconds:.0f} | {usage.ru_maxrss * 1024 / 1e9:.2f} |", flush=True)


if __name__ == "__main__":
    main()
