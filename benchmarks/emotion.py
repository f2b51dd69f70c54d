"""The valence estimator on EmoBank, example-based selection on MELD, and Emo-HRED's perplexity.

All of this text is public, so nothing is screened or noised.
"""

import argparse
import copy
import csv
import math
import re
from pathlib import Path
from statistics import fmean

import torch
from scipy.stats import pearsonr

from selectivedp import JFTTrainer
from selectivedp.encoding import Encoder
from selectivedp.engine import Engine
from selectivedp.records import with_tags
from selectivedp_dialog import Emotions, load_conversations
from selectivedp_dialog.emotion.examples import Examples, triples
from selectivedp_dialog.emotion.hred import with_emotions
from selectivedp_dialog.evaluation.agreement import mean_by_item
from selectivedp_dialog.training.emotion import FINE_TUNING, new_hred

BOTH = ("user", "assistant")  # in these corpora either speaker may be the responder
SENTIMENT = {"negative": -1, "neutral": 0, "positive": 1}


def table(path: Path) -> list[dict]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def conversations(dialogues: list[list[str]]) -> list:
    def tidy(text: str) -> str:
        return re.sub(
            r" ([.,?!])", r"\1", text.replace(" ’ ", "'").replace("’", "'").strip().lower()
        )

    chats = (
        [{"role": ("user", "assistant")[n % 2], "content": tidy(t)} for n, t in enumerate(own)]
        for own in dialogues
    )
    return load_conversations([{"messages": each} for each in chats])


def meld(data: Path, name: str) -> tuple[list, list[int]]:
    """Conversations, and for each triple its third turn's labelled sentiment less its first's."""
    dialogues: dict[str, list[list[dict]]] = {}
    for row in table(data / f"meld/{name}_sent_emo_dya.csv"):
        turns = dialogues.setdefault(row["Dialogue_ID"], [])
        if not turns or turns[-1][0]["Speaker"] != row["Speaker"]:
            turns.append([])
        turns[-1].append(row)
    texts = [[" ".join(r["Utterance"] for r in turn) for turn in own] for own in dialogues.values()]
    moods = (
        [fmean(SENTIMENT[r["Sentiment"]] for r in turn) for turn in own]
        for own in dialogues.values()
    )
    return conversations(texts), [own[i + 2] - own[i] for own in moods for i in range(len(own) - 2)]


def small_talk(data: Path) -> list:
    dialogues = []
    for path in sorted((data / "dailydialog").glob("en_*.txt")):
        dialogues += [
            line.split("\t")[0].split("__eou__")[:-1]
            for line in path.read_text(encoding="utf-8").splitlines()
        ]
    for line in (
        (data / "personachat/valid_self_original_no_cands.txt")
        .read_text(encoding="utf-8")
        .splitlines()
    ):
        dialogues += [[]] if line.startswith("1 ") else []
        dialogues[-1] += line.partition(" ")[2].split("\t")[:2] if "\t" in line else []
    return conversations(dialogues)


def hreds(pretraining: list, positive: list, unseen: list, emotions: Emotions, seeds: int) -> None:
    """Perplexity is of the replies' words and ends. The emotion is neither read nor scored."""
    pretraining, positive, unseen = (
        [with_emotions(c.chat, [m.content for m in c.messages()], emotions) for c in part]
        for part in (pretraining, positive, unseen)
    )
    found: dict[str, list[float]] = {}
    for seed in range(seeds):
        for emotion in (False, True):
            start, tokenizer = new_hred(emotion, seed)
            shared = {
                "tokenizer": tokenizer,
                "method": "none",
                "seed": seed,
                "progress": False,
                "bf16": False,
            }
            JFTTrainer(start, pretraining, num_train_epochs=1, **shared).train()
            words = Encoder(
                tokenizer,
                templates=False,
                targets=lambda r: [(r.text.index("] ", r.turns[-1].start) + 1, len(r.text) + 1)],
            )
            examples = [each for own in words.encode(list(map(with_tags, unseen))) for each in own]
            for selective in {True, emotion}:
                model = copy.deepcopy(start)
                if selective:
                    model.network.train_selectively()
                JFTTrainer(model, positive, **FINE_TUNING | shared).train()
                loss, count, _ = Engine(model).score(examples)
                name = f"{'Emo-' * emotion}HRED, {'selective' if selective else 'all weights'}"
                found.setdefault(name, []).append(math.exp(loss / count))
        print(
            {name: [round(each, 2) for each in values] for name, values in found.items()},
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()

    bank = table(args.data / "emobank/emobank.csv")
    test = [row for row in bank if row["split"] == "test"]
    estimators = {
        "default": Emotions.default(),
        "fitted": Emotions.fit([r for r in bank if r["split"] == "train"]),
    }
    for name, emotions in estimators.items():
        values = emotions([row["text"] for row in test])
        found = (
            pearsonr(values[:, i], [float(r[key]) for r in test])[0] for i, key in enumerate("VA")
        )
        print(name, "valence r = {:.2f}, arousal r = {:.2f}".format(*found))

    (train, labelled), (dev, _) = meld(args.data, "train"), meld(args.data, "dev")
    examples, queries = (
        Examples(triples(train, BOTH), emotions),
        [each.query for each in triples(dev, BOTH)],
    )
    gains = torch.tensor(labelled)[
        torch.tensor([examples.select(queries, alone) for alone in (True, False)])
    ]
    for name, values in zip(
        ("by text alone", "by emotion too", "difference"),
        (*gains, gains[1] - gains[0]),
        strict=True,
    ):
        print(
            f"Labelled gain {name}, {len(queries)} queries:",
            format(mean_by_item(values[:, None].tolist()), "+.2f"),
            flush=True,
        )
    held_out = Examples(triples(dev, BOTH), emotions).positive_corpus(
        dev, BOTH
    )  # no response is a trained one
    hreds(
        small_talk(args.data), examples.positive_corpus(train, BOTH), held_out, emotions, args.seeds
    )


if __name__ == "__main__":
    main()
