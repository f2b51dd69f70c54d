"""The arguments and loading that the attacks on a trained model share."""

import argparse
import random
from typing import NamedTuple

from selectivedp.attacks import Scorer
from selectivedp.attacks.passages import Sample, sample_passages
from selectivedp.attacks.secret_attacks import Extraction, Inference, attack_secrets
from selectivedp.attacks.targets import choose_targets
from selectivedp.models import default_device, load_model
from selectivedp.records import load_records


class Inputs(NamedTuple):
    scorer: Scorer
    reference: Scorer | None
    members: Sample
    non_members: Sample

    def attack_secrets(self, decoys: int) -> tuple[Inference, Extraction]:
        sides = self.members.with_secrets, self.non_members.with_secrets
        targets = choose_targets(*sides, decoys, random.Random(0))
        return attack_secrets(self.scorer, self.reference, targets)


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", help="the trained model's folder")
    parser.add_argument("--members", required=True, help="records that it was trained on")
    parser.add_argument("--non-members", required=True, help="like records that it never saw")
    parser.add_argument("--reference", help="the model before fine-tuning")
    parser.add_argument("--detector", default="default", help="what marks secrets")
    parser.add_argument("--sample", type=int, default=150, help="records to use from each file")
    return parser


def load(args: argparse.Namespace) -> Inputs:
    members, non_members = (
        sample_passages(load_records(file), args.sample, random.Random(0), args.detector)
        for file in (args.members, args.non_members)
    )
    return Inputs(
        _scorer(args.model), args.reference and _scorer(args.reference), members, non_members
    )


def _scorer(name: str) -> Scorer:
    model, tokenizer = load_model(name)
    return Scorer(model.to(default_device()), tokenizer)
