"""Accuracy and macro-F1 of the strategy classifier on PersuasionForGood's labelled sentences.

A fifth of the sentences is held out, as in the paper; a bot has held out whole conversations.
"""

import argparse
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

from sklearn.metrics import accuracy_score, f1_score

from selectivedp import JFTTrainer
from selectivedp.records import Record
from selectivedp_dialog import Chatbot, load_conversations
from selectivedp_dialog.data.load import split
from selectivedp_dialog.persuasion.classifier import StrategyClassifier, labelled_examples
from selectivedp_dialog.persuasion.planner import Strategies
from selectivedp_dialog.pipeline.encoders import PAIRS
from selectivedp_dialog.training.bot import STRATEGY_MODEL
from selectivedp_dialog.training.persuasion import FIRST_PHASE


def report(name: str, classifier: StrategyClassifier, unseen: list[Record]) -> None:
    labels, found = [each.label for each in unseen], classifier.predict(unseen)
    scores = accuracy_score(labels, found), f1_score(labels, found, average="macro")
    majority = Counter(labels).most_common(1)[0][1] / len(labels)
    print(f"| {name} | {len(labels)} | {scores[0]:.1%} | {100 * scores[1]:.1f} | {majority:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default=STRATEGY_MODEL)
    parser.add_argument("--fold", type=int, default=0, choices=range(5))
    parser.add_argument("--bots", type=Path, nargs="*", help="score these bots' own instead")
    args = parser.parse_args()

    conversations = load_conversations(args.data / "persuasionforgood")
    print("| Classifier | Sentences | Accuracy | Macro-F1 | Majority class |\n" + "|---" * 5 + "|")
    for folder in args.bots or ():
        bot = Chatbot(folder)
        unseen = split(conversations, bot.settings.holdout, bot.settings.seed)[1]
        examples = [example for each in unseen for example in labelled_examples(each)]
        report(f"{folder.name}, by conversation", bot.part(Strategies).classifier, examples)
    if not args.bots:
        examples = [replace(e, unit=None) for c in conversations for e in labelled_examples(c)]
        random.Random(0).shuffle(examples)
        train = [example for index, example in enumerate(examples) if index % 5 != args.fold]
        options = PAIRS | FIRST_PHASE | {"method": "none", "batch_size": 40}
        result = JFTTrainer(args.model, train, **options).train()
        classifier = StrategyClassifier(result.model, result.tokenizer)
        report("not private, by sentence", classifier, examples[args.fold :: 5])


if __name__ == "__main__":
    main()
