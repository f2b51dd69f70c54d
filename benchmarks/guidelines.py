"""DialGuide: retrieval beside BM25, the verifier, following a rule, and speed among 10,000 rules.

`fit` prints the constants of the retriever and the verifier.
"""

import argparse
import json
import math
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import fmean, median

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from selectivedp_dialog import Guidelines, Message, train_bot
from selectivedp_dialog.guidelines import verifier
from selectivedp_dialog.guidelines.part import THRESHOLD
from selectivedp_dialog.guidelines.retrieval import Retriever
from selectivedp_dialog.guidelines.rule import Rule
from selectivedp_dialog.pipeline.encoders import public_classifier
from selectivedp_dialog.text import words

FITTED = 200  # of the chit-chat contexts, which have no training set, and are then not scored


def rows(data: Path, name: str) -> list[dict]:
    lines = (data / "dialguide" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return list(map(json.loads, lines))


def conditions(row: dict) -> dict[str, bool]:
    """A context's ten candidate conditions, and whether each applies."""
    return {
        each["text"]: kind == "positive"
        for kind in ("hard_negative", "positive")
        for each in row[f"{kind}_ctxs"]
    }


def retriever_for(known: dict[str, bool]) -> Retriever:
    retriever = Retriever()
    retriever.index([Rule(text, text, "") for text in known])
    return retriever


def swapped(examples: list[dict]) -> tuple[torch.Tensor, list[bool]]:
    """The verifier's features for each reply with its own rule, and with another's."""
    rules, replies = (
        [Rule.parse(r["guideline"]) for r in examples],
        [r["response"] for r in examples],
    )
    others = random.Random(0).sample(rules, len(rules))
    return verifier.features(rules + others, replies * 2), [True] * len(rules) + [False] * len(
        rules
    )


def fit(data: Path) -> None:
    features, labels = [], []
    for row in (
        rows(data, "guidelineretrieval_prosocialtrain")[:150]
        + rows(data, "guidelineretrieval_bstvalid")[:FITTED]
    ):
        rules, found = retriever_for(known := conditions(row)).features(row["context"])
        features.append(found)
        labels += [known[rule.text] for rule in rules]
    for problem in (
        (torch.cat(features), labels),
        swapped(rows(data, "dialguide_safety_train")[:200]),
    ):
        model = LogisticRegression(C=10).fit(*problem)
        print(model.coef_.round(2), model.intercept_.round(2))


def retrieval(data: Path) -> None:
    print("| Contexts | BM25, last message | BM25, all messages | Ours |\n|---|---|---|---|")
    for name in ("bstvalid", "prosocialvalid"):
        examples = [row for row in rows(data, f"guidelineretrieval_{name}") if row["positive_ctxs"]]
        examples = examples[FITTED * (name == "bstvalid") :]
        documents = {text: Counter(words(text)) for row in examples for text in conditions(row)}
        frequency = Counter(word for counts in documents.values() for word in counts)
        usual, scores = fmean(counts.total() for counts in documents.values()), []

        def bm25(
            query: str, text: str, documents=documents, frequency=frequency, usual=usual
        ) -> float:
            counts, damping = documents[text], 1.2 * (0.25 + 0.75 * documents[text].total() / usual)
            return sum(
                math.log(1 + (len(documents) - frequency[word] + 0.5) / (frequency[word] + 0.5))
                * counts[word]
                * 2.2
                / (counts[word] + damping)
                for word in set(words(query))
            )

        for row in examples:
            known = conditions(row)
            ours = {
                rule.text: chance for rule, chance in retriever_for(known).ranked(row["context"])
            }
            columns = [
                [bm25(q, text) for text in known]
                for q in (row["context"][-1], " ".join(row["context"]))
            ]
            columns.append([ours.get(text, 0) for text in known])
            scores.append([average_precision_score(list(known.values()), each) for each in columns])
        cells = (f"{100 * fmean(column):.1f}" for column in zip(*scores, strict=True))
        print(f"| {name}, {len(examples)} | {' | '.join(cells)} |")
        strangers = random.Random(0).sample(examples, 100)
        fired = [
            retriever_for({other["gtguideline_condition"]: True}).ranked(row["context"])[0][1]
            >= THRESHOLD
            for row, stranger in zip(examples, strangers, strict=False)
            for other in (row, stranger)
        ]
        print(f"Used: {fmean(fired[::2]):.0%} of own rules, {fmean(fired[1::2]):.0%} of random")
    features, labels = swapped(rows(data, "dialguide_safety_valid")[:200])
    passed = features @ torch.tensor(verifier.WEIGHTS) + verifier.BIAS > 0
    print(f"Verifier, own or swapped: {(passed == torch.tensor(labels)).float().mean():.1%}")


def following(data: Path, count: int) -> None:
    """The judge is BART-large-MNLI, asked whether a reply entails what the rule says to say."""

    def chat(row: dict) -> dict:
        reply = {"role": "assistant", "content": row["response"], "guideline": row["guideline"]}
        return {"messages": [{"role": "user", "content": row["context"][-1]}, reply]}

    options = {"method": "none", "num_train_epochs": 1, "batch_size": 8, "progress": False}
    bot = train_bot(list(map(chat, rows(data, "dialguide_safety_train"))), **options)
    examples = random.Random(0).sample(rows(data, "dialguide_safety_valid"), count)
    replies = {name: [] for name in ("no rule", "the rule", "the rule, verified", "people")}
    for row in examples:
        found = []
        for rule in (None, row["guideline"]):
            context = bot.context([Message("user", row["context"][-1])])
            context.plan.guideline = rule
            found.append([each.text for each in context.sample(8 if rule else 1)])
        best = found[1][verifier.follows(Rule.parse(row["guideline"]), found[1]).argmax()]
        for own, text in zip(
            replies.values(), (found[0][0], found[1][0], best, row["response"]), strict=True
        ):
            own.append(text)
    judge = public_classifier("facebook/bart-large-mnli")
    for name, texts in replies.items():
        verdicts = judge.logits(
            texts, [Rule.parse(r["guideline"]).statement() for r in examples]
        ).argmax(-1)
        print(f"| {name} | {fmean(judge.labels[each] == 'entailment' for each in verdicts):.0%} |")


def speed(data: Path) -> None:
    examples = rows(data, "guidelineretrieval_prosocialtrain") + rows(
        data, "guidelineretrieval_bstvalid"
    )
    texts = dict.fromkeys(" ".join(text.split()) for row in examples for text in conditions(row))
    distinct = [
        f"{text}{extra}, then agree."
        for extra in ("", " again", " today", " at last")
        for text in texts
    ]
    assert len(distinct) >= 10_000
    with tempfile.TemporaryDirectory() as folder:
        for count in (100, 10_000):
            path, times = Path(folder, "rules.txt"), []
            path.write_text("\n".join(distinct[:count]), encoding="utf-8")
            start, part = time.perf_counter(), Guidelines(path)
            loading = time.perf_counter() - start
            for row in examples[:20]:
                start = time.perf_counter()
                part.find(row["context"])
                times.append(1000 * (time.perf_counter() - start))
            print(f"{count:,} rules: {loading:.1f} s to load, {median(times):.0f} ms to find one")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("fit", "retrieval", "following", "speed"))
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()
    if args.part == "following":
        following(args.data, 100)
    else:
        {"fit": fit, "retrieval": retrieval, "speed": speed}[args.part](args.data)


if __name__ == "__main__":
    main()
