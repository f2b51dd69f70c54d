"""Does the audit pass the models that it should, and fail the others?

Fine-tunes distilgpt2 in several ways on 300 chats with canaries, and audits each model at the
default effort. The chats are simulated, or with --data the first 400 characters of ABCD's.
"""

import argparse
from pathlib import Path

from selectivedp import JFTTrainer
from selectivedp.attacks import audit_model, plant_canaries
from selectivedp.detect import detect_records
from selectivedp.models import load_model
from selectivedp.records import Record, group_units, load_records
from selectivedp.simulate import support_chats

BASE = "distilbert/distilgpt2"
RECIPES = {
    "untouched": None,
    "no-privacy": {"method": "none", "num_train_epochs": 2},
    "redacted-plain": {
        "method": "redacted",
        "first_phase": "plain",
        "num_train_epochs": 2,
        "pretrained_share": 0,
    },
}


def chats(data: Path | None) -> list[Record]:
    if data is None:
        return load_records(support_chats(400))
    records = load_records(data / "abcd" / "fresh_train.jsonl")[:400]
    return detect_records([Record(record.text[:400]) for record in records], "default")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--keep", type=Path, help="save the trained models here, and reuse them")
    args = parser.parse_args()
    records = chats(args.data)
    members, non_members = records[:300], records[300:]
    units, canaries = plant_canaries(group_units(members), seed=0)
    base, tokenizer = load_model(BASE)

    for name in args.recipes:
        model, folder = base, args.keep and args.keep / name
        if folder and folder.exists():
            model, _ = load_model(folder)
        elif recipe := RECIPES[name]:
            planted = [record for unit in units for record in unit]
            options = recipe | {"train_embeddings": True, "learning_rate": 2e-4, "progress": False}
            trainer = JFTTrainer(BASE, planted, detector="supplied", **options)
            model = trainer.train().model
            if folder:
                trainer.save_model(folder)
        audit = audit_model(
            model,
            tokenizer,
            members=members,
            non_members=non_members,
            canaries=canaries,
            reference=None if model is base else base,  # against itself, all would be ties
        )
        print(f"\n{name}, {audit.forward_tokens:,} forward tokens\n{audit}")
        for attack, result in audit.membership.items():
            low, high = result.auc_interval
            print(f"  {attack}: AUC {result.auc:.2f} ({low:.2f} to {high:.2f})", flush=True)


if __name__ == "__main__":
    main()
