"""JUICER: what the next message adds to its classifier, and what retraining changes."""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np
import rated_chats
from sklearn.metrics import roc_auc_score

from selectivedp import JFTTrainer
from selectivedp_dialog import Chatbot, learn_from_feedback, load_conversations
from selectivedp_dialog.feedback.director import Director
from selectivedp_dialog.feedback.satisfaction import odds_good, rated_examples, turn_pair
from selectivedp_dialog.pipeline.encoders import PAIRS, SMALL_ENCODER, Classifier
from selectivedp_dialog.training.juicer import CLASSIFIER


def classifier_gain(name: str, rows: list[dict]) -> None:
    """Trained without noise on 60% of the conversations."""
    chats = load_conversations(rows)
    train, unseen = chats[: len(chats) * 6 // 10], chats[len(chats) * 6 // 10 :]
    good, odds = np.array([ok for c in unseen for ok in c.verdicts().values()]), []
    for with_next in (False, True):
        examples = [each for chat in train for each in rated_examples(chat, with_next)]
        options = PAIRS | CLASSIFIER | {"method": "none", "progress": False}
        result = JFTTrainer(SMALL_ENCODER, examples, **options).train()
        pairs = [turn_pair(chat, turn, with_next) for chat in unseen for turn in chat.verdicts()]
        odds.append(odds_good(Classifier(result.model, result.tokenizer), pairs).numpy())
    odds[1] += odds[0]
    draws = np.random.default_rng(0).integers(len(good), size=(500, len(good)))
    gains = [np.diff([roc_auc_score(good[d], each[d]) for each in odds]) for d in draws]
    cells = [f"{roc_auc_score(good, c):.3f}; {np.mean((c > 0) == good):.1%}" for c in odds]
    low, high = np.quantile(gains, [0.025, 0.975])
    print(f"| {name} | {len(good)} | {' | '.join(cells)} | {low:+.3f} to {high:+.3f} |", flush=True)


def margins(bot: Chatbot, rows: list[dict], steer=None) -> list[float]:
    """By how many nats a token each correction is likelier than the reply that it corrects."""
    found = []
    for chat in load_conversations(rows):
        for turn, correction in chat.corrections.items():
            replies = [bot.generator.tokens(text, True) for text in (correction, chat.text(turn))]
            totals = bot.generator.read(chat.messages()[:turn]).score(replies, steer).sum(1)
            found.append(float(totals[0] / len(replies[0]) - totals[1] / len(replies[1])))
    return found


def retraining(data: Path, public_ratings: bool) -> None:
    """Each half of the errors is learned from, and the other scored."""
    errors, seen = [], {""}
    for row in rated_chats.free_text(data, "erroneous_train.jsonl"):  # some texts recur
        reply = row["messages"][-2]
        if not (texts := {reply["content"], reply["correction"] or reply["content"]}) & seen:
            errors.append(row)
        seen |= texts
    fine, found = rated_chats.free_text(data, "dev.jsonl")[: len(errors) // 2], {}
    for half in (0, 1):
        bot, unseen = Chatbot("distilbert/distilgpt2"), errors[1 - half :: 2]
        found.setdefault("before", []).extend(margins(bot, unseen))
        options = {"public_ratings": public_ratings, "director": public_ratings, "progress": False}
        print(learn_from_feedback(bot, errors[half::2] + fine, **options))
        found.setdefault("after", []).extend(margins(bot, unseen))
        if head := bot.part(Director):
            found.setdefault("with DIRECTOR", []).extend(margins(bot, unseen, head.steer))
    for name, values in found.items():
        preferred = fmean(value > 0 for value in values)
        print(f"| {name} | {len(values)} | {preferred:.1%} | {fmean(values):+.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("classifier", "public-ratings", "private"))
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()

    if args.part == "classifier":
        print(
            "| Ratings | Turns | Without: AUC; accuracy | With | Gain in AUC |\n" + "|---" * 5 + "|"
        )
        classifier_gain("DBDC3", rated_chats.dbdc(args.data))
        classifier_gain("MultiWOZ", rated_chats.multiwoz(args.data))
    else:
        retraining(args.data, args.part == "public-ratings")


if __name__ == "__main__":
    main()
