"""Detection, screening and fills, in this tree and in a released one, within one run.

Each tree has a process of its own, and they take turns at each stage, so that a busy machine slows
both alike. CPU seconds are those of all a process's threads; these inputs start no workers.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

STAGES = ("detect", "screen", "fill")
MODEL = "distilbert/distilgpt2"


def inputs(data, words):
    """The ends of two held-out files, on which nothing was tuned, up to `words` of each."""
    lines = (data / "abcd/fresh_test.jsonl").read_text("utf-8").splitlines()
    chats = [json.loads(line)["text"] for line in lines]
    lines = (data / "wikitext2_raw/valid.txt").read_text("utf-8").splitlines()
    paragraphs = [line.strip() for line in lines if len(line.split()) > 20]
    for name, texts in {"chats": chats, "wikitext": paragraphs}.items():
        sample = []
        while sum(len(text.split()) for text in sample) < words:
            sample.append(texts.pop())
        yield name, sample


class Stages:
    """The steps of a screened first phase, in whichever tree is imported."""

    def load(self, _):
        from selectivedp.detect import get_detector
        from selectivedp.models import load_model

        try:
            from selectivedp.views import PublicModel
        except ImportError:  # as in 0.1.0
            from selectivedp.training.screened import PublicModel

        self.detector, self.public = get_detector("default"), PublicModel(*load_model(MODEL))
        self.filler = self.public.filler()
        self.detect(["I am Ann Lee, 41."])  # patterns and word lists load on first use

    def detect(self, texts):
        from selectivedp.detect import detect_units
        from selectivedp.records import Record

        self.units = list(detect_units([[Record(text)] for text in texts], self.detector))
        return self._hidden_words()

    def screen(self, _):
        from selectivedp.redact import Fakes, redact_unit

        fakes, rng = Fakes(), random.Random(0)
        self.units = list(self.public.screen([redact_unit(u, fakes, rng) for u in self.units]))
        return self._hidden_words()

    def fill(self, _):
        self.filler(self.units, range(len(self.units)), 0)

    def _hidden_words(self):
        values = (r.text[span.start : span.end] for [r] in self.units for span in r.spans)
        return sum(len(value.split()) for value in values)


def serve():
    """Run each stage that standard input names, and print what it took."""
    stages = Stages()
    for line in sys.stdin:
        stage, texts = json.loads(line)
        wall, cpu = time.perf_counter(), time.process_time()
        hidden = getattr(stages, stage)(texts)
        took = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
        print(json.dumps(took | {"hidden": hidden or 0}), flush=True)


def start(tree):
    return subprocess.Popen(
        [sys.executable, Path(__file__).resolve(), "--serve"],
        env=os.environ | {"PYTHONPATH": str(tree.resolve())},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def ask(process, stage, texts=None):
    print(json.dumps([stage, texts]), file=process.stdin, flush=True)
    return Counter(json.loads(process.stdout.readline()))


def show(title, old, new):
    times = (
        f"{k} {old[k]:6.1f} / {new[k]:5.1f} s = {old[k] / new[k]:.2f}x" for k in ("cpu", "wall")
    )
    hidden = f"words hidden {old['hidden']} / {new['hidden']}" if old["hidden"] else ""
    print(f"{title:16}", *times, hidden, sep="   ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds abcd/ and wikitext2_raw/")
    parser.add_argument("released", type=Path, help="the folder of the released tree")
    parser.add_argument("--words", type=int, default=3000, help="of each input")
    options = parser.parse_args()
    with start(options.released) as old, start(Path(__file__).parent.parent) as new:
        print("released / this tree")
        show("import and load", ask(old, "load"), ask(new, "load"))
        totals = Counter(), Counter()
        for name, texts in inputs(options.data, options.words):
            for stage in STAGES:
                results = ask(old, stage, texts), ask(new, stage, texts)
                show(f"{name} {stage}", *results)
                for total, result in zip(totals, results, strict=True):
                    total.update(cpu=result["cpu"], wall=result["wall"])
        show("all stages", *totals)


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main()
