"""Plant canaries in a data set, train a model on it, and rank them. The model is not saved."""

import argparse
import copy
import math

from selectivedp import JFTTrainer
from selectivedp.attacks import Scorer, exact_rank, plant_canaries, rank_canaries
from selectivedp.attacks.canaries import SHAPES
from selectivedp.detect import detect_records
from selectivedp.records import group_units, load_records

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", help="the training data")
parser.add_argument("--model", required=True, help="the model to start from")
parser.add_argument("--method", default="jft")
parser.add_argument("--detector", default="default")
parser.add_argument("--epochs", type=float)
parser.add_argument("--learning-rate", type=float)
parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
parser.add_argument("--copies", nargs="+", type=int, default=[1, 10])
parser.add_argument("--count", type=int, help="canaries of each kind and number of copies")
parser.add_argument("--sentences", type=int, help="ordinary sentences to plant once each")
parser.add_argument("--candidates", type=int, default=1024, help="values to rank each among")
parser.add_argument("--exact", action="store_true", help="rank digits among all million values")
args = parser.parse_args()

units = group_units(detect_records(load_records(args.file), args.detector))
units, canaries = plant_canaries(
    units, shapes=args.shapes, copies=args.copies, count=args.count, sentences=args.sentences
)
trainer = JFTTrainer(
    args.model,
    [record for unit in units for record in unit],
    method=args.method,
    detector="supplied",  # detection is done, and must not find the unmarked canaries
    num_train_epochs=args.epochs,
    learning_rate=args.learning_rate,
)
untrained = copy.deepcopy(trainer.model)
trained = trainer.train()
scorer = Scorer(trained.model, trained.tokenizer)
reference = scorer.like(untrained.to(trained.model.device))

print(f"{'shape':12}{'marked':8}{'copies':>6}{'rank':>9}{'of':>9}{'bits':>7}")
for exposure in rank_canaries(scorer, canaries, reference=reference, candidates=args.candidates):
    canary, rank, among = exposure.canary, exposure.rank, exposure.candidates
    if args.exact and canary.shape == "digits":
        rank, among = exact_rank(scorer, canary), canary.space.size
    marked, bits = "yes" if canary.detected else "no", math.log2(among / rank)
    print(f"{canary.shape:12}{marked:8}{canary.copies:>6}{rank:>9}{among:>9}{bits:>7.1f}")
