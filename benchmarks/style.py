"""Ranking loss of personal models: for E2E's real raters, and for users with planted rules.

A rating is one text's score. Each rater's last 30% of tasks are held out.
"""

import argparse
import json
import random
from pathlib import Path
from statistics import fmean

from selectivedp_dialog.style.features import text_features, tree_features
from selectivedp_dialog.style.rankboost import ranking_loss
from selectivedp_dialog.style.spot import Clause, Content, sample_tree
from selectivedp_dialog.style.user import Rated, UserStyle, preferences

SIZES = (20, 60, 120, 240)
FACTS = {
    "food": ("has", "good food"),
    "service": ("has", "quick service"),
    "decor": ("has", "plain decor"),
}
FACTS |= {"price": ("is", "cheap"), "place": ("is", "by the river")}
TASTES = ("merge", "with", "and", "because", "since", "starts with claim", "starts with food")


def loss(user: UserStyle, unseen: list[Rated]) -> float:
    return ranking_loss([user.score(each.features) for each in unseen], preferences(unseen))


def real(path: Path) -> None:
    raters: dict[str, list[Rated]] = {}
    rows = list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    for number, row in enumerate(random.Random(0).sample(rows, len(rows))):
        rated = (
            Rated(text_features(each["text"]), each["score"], str(number)) for each in row["items"]
        )
        raters.setdefault(row["rater"], []).extend(rated)
    cuts = {name: len(own) // 5 * 7 // 10 * 5 for name, own in raters.items()}
    parts = [(own[: cuts[name]], own[cuts[name] :]) for name, own in raters.items()]
    parts = [
        (train, test) for train, test in parts if len(train) >= SIZES[-1] and preferences(test)
    ]
    users, pooled = (
        [UserStyle(train) for train, _ in parts],
        UserStyle([r for train, _ in parts for r in train]),
    )
    cells = [fmean(loss(UserStyle(train[:size]), test) for train, test in parts) for size in SIZES]
    cells.append(fmean(loss(user, test) for user, (_, test) in zip(users, parts, strict=True)))
    cells.append(fmean(loss(pooled, test) for _, test in parts))
    cells.append(
        fmean(
            loss(user, test)
            for i, (_, test) in enumerate(parts)
            for user in users[:i] + users[i + 1 :]
        )
    )
    print(f"| {path.stem}, {len(parts)} raters | {' | '.join(f'{each:.2f}' for each in cells)} |")


def simulated(count: int) -> None:
    """A user likes or dislikes three patterns, and rates ten wordings of a plan, with noise."""
    rng, people = random.Random(0), []
    for _ in range(count):
        taste, ratings = {name: rng.choice((-1, 1)) for name in rng.sample(TASTES, 3)}, []
        for plan in range(60):
            facts = [
                Clause("The Mill", *FACTS[name], name) for name in rng.sample(sorted(FACTS), 3)
            ]
            content = Content(facts, Clause("The Mill", "is", "the best", "claim"))
            for features in (tree_features(sample_tree(content, rng)) for _ in range(10)):
                liking = (
                    3
                    + sum(sign * (name in features) for name, sign in taste.items())
                    + rng.gauss(0, 0.4)
                )
                ratings.append(Rated(features, min(5, max(1, round(liking))), str(plan)))
        people.append((taste, ratings[:400], ratings[400:]))
    users, pooled = (
        [UserStyle(train) for _, train, _ in people],
        UserStyle([r._replace(group=f"{i} {r.group}") for i, p in enumerate(people) for r in p[1]]),
    )
    cells = [
        fmean(loss(UserStyle(train[:size]), test) for _, train, test in people)
        for size in (*SIZES, None)
    ]
    cells.append(fmean(loss(pooled, test) for *_, test in people))
    cells.append(fmean(loss(users[i - 1], test) for i, (*_, test) in enumerate(people)))
    print(f"| simulated, {count} users | {' | '.join(f'{each:.2f}' for each in cells)} |")
    for size in (120, 400):
        found = [
            any(
                r.feature == name and r.threshold == 1 and r.weight * sign > 0
                for r in UserStyle(train[:size]).rules[:5]
            )
            for taste, train, _ in people
            for name, sign in taste.items()
        ]
        print(f"After {size} ratings, {fmean(found):.0%} of planted rules are in the top five.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()

    print(
        f"| Ratings | Own, {' | '.join(map(str, SIZES))} | all | Pooled | Another's |\n"
        + "|---" * 8
        + "|"
    )
    for name in ("quality", "naturalness"):
        real(args.data / f"e2e_ratings/{name}.jsonl")
    simulated(20)


if __name__ == "__main__":
    main()
