"""Selective-DPSGD against DP-SGD and no privacy, on one LSTM, with the paper's own policies.

On CustomerSim the secrets are what fills the templates' slots; on WikiText-2 they are the digits.
`--tune` evaluates on text that the reported figures do not use.
"""

import argparse
import json
import math
import re
from pathlib import Path
from statistics import fmean

from selectivedp import SelectiveDPSGDTrainer, Span
from selectivedp.attacks import Scorer, plant_canaries, rank_canaries
from selectivedp.detect import detect_records
from selectivedp.records import Record, load_records

MODEL = {"hidden_size": 128, "vocab_size": 2048}
SELECTIVE = {"first_phase": "plain", "replacement": "fakes"}
RECIPES = {
    "none": {"method": "none"},
    "dpsgd": {"method": "dpsgd"},
    "free": SELECTIVE | {"state": "free"},
    "noised": SELECTIVE | {"state": "noised"},
    "default": {},
}
SLOTS = re.compile(
    r"(?P<ID>\b\d{3}-\d{5}-\d{4}\b|\b[A-Z0-9]{10}\b(?=\. [AIW]))"
    r"|(?P<ADDRESS>(?:\d{3,5} [A-Z]|PSC |Unit |US[A-Z]{1,2} ).*? [A-Z]{2} \d{5})"
    r"|(?P<PHONE>\(?\d[\d().x-]{8,}\d)"
    r"|(?<=name[?.]\nUSR: )(?:I am |My name's |Sure, |Yes, |Yep - I'm )?(?P<FULL_NAME>[^.\n]+)"
)


def slots(text: str) -> list[Span]:
    return [Span(*found.span(found.lastgroup), found.lastgroup) for found in SLOTS.finditer(text)]


def load(name: str, data: Path, units: int, tune: bool) -> tuple[list[Record], list[Record]]:
    """The first `units` records, and 400 of the validation set: its first, or its last."""
    suffix, policy = ("jsonl", slots) if name == "customersim" else ("txt", "digits")
    train, valid = (load_records(data / name / f"{part}.{suffix}") for part in ("train", "valid"))
    unseen = valid[-400:] if tune else valid[:400]
    return detect_records(train[:units], policy), detect_records(unseen, policy)


def run(train: list[Record], unseen: list[Record], **options: object) -> SelectiveDPSGDTrainer:
    settings = MODEL | {"detector": "supplied", "progress": False} | options
    return SelectiveDPSGDTrainer("lstm", train, unseen, **settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["customersim", "wikitext2_raw"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--units", type=int, default=4000)
    parser.add_argument("--recipes", nargs="+", default=["none", "dpsgd", "free", "noised"])
    parser.add_argument("--options", type=json.loads, default={}, help="by recipe, as JSON")
    parser.add_argument("--canaries", choices=["detected", "missed"], help="40 of six digits")
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()

    train, unseen = load(args.name, args.data, args.units, args.tune)
    canaries = []
    if args.canaries:
        detected = (args.canaries == "detected",)
        kinds = {"shapes": ["digits"], "count": 20, "copies": (1, 10), "detected": detected}
        planted, canaries = plant_canaries([], seed=0, **kinds)
        train += [record for [record] in planted]
    print("| Recipe | Perplexity | Public | Secret | Gap closed | detected | swap | Exposure |")
    print("|---" * 8 + "|")
    losses = {}
    for name in args.recipes:
        result = run(train, unseen, **(RECIPES[name] | args.options.get(name, {}))).train()
        found = [result.metrics[f"{kind}perplexity_after"] for kind in ("", "public_", "secret_")]
        losses[name], closed = math.log(found[0]), "-"
        if {"none", "dpsgd"} <= losses.keys():
            closed = f"{(losses['dpsgd'] - losses[name]) / (losses['dpsgd'] - losses['none']):.0%}"
        epsilon = result.privacy.epsilon
        epsilons = [f"{e:.2f}" if e else "none" for e in (epsilon.detected, epsilon.detected_swap)]
        ranks = rank_canaries(Scorer(result.model, result.tokenizer), canaries) if canaries else []
        bits = [[rank.bits for rank in ranks if rank.canary.copies == n] for n in (1, 10)]
        exposure = " / ".join(f"{fmean(each):.1f}" for each in bits if each) or "-"
        row = [name, *(f"{value:.2f}" for value in found), closed, *epsilons, exposure]
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
