"""SPoT and RankBoost."""

import math
import random

import pytest

from selectivedp_dialog import Style
from selectivedp_dialog.style.features import text_features, tree_features
from selectivedp_dialog.style.rankboost import boost
from selectivedp_dialog.style.spot import Clause, Content, Node, realise, sample_tree

FOOD, VIEW = (
    Clause("The Mill", "has", "good food", "food"),
    Clause("The Mill", "has", "a view", "view"),
)
CHEAP, BEST = (
    Clause("The Mill", "is", "cheap", "price"),
    Clause("The Mill", "is", "the best", "claim"),
)
FACTS = [each._asdict() for each in (BEST, FOOD, VIEW, CHEAP)]


@pytest.mark.parametrize(
    ("tree", "text"),
    [
        (
            Node("because", BEST, Node("merge", FOOD, VIEW)),
            "The Mill is the best because it has good food and a view.",
        ),
        (
            Node("since", Node("with", CHEAP, VIEW), BEST),
            "Since The Mill is cheap, with a view, it is the best.",
        ),
        (
            Node("period", FOOD, Node("and", CHEAP, VIEW)),
            "The Mill has good food. It is cheap, and it has a view.",
        ),
    ],
)
def test_a_tree_is_realised(tree, text):
    assert realise(tree) == text


def test_every_sampled_tree_says_everything_once_and_all_operations_occur():
    rng, seen = random.Random(0), set()
    for _ in range(200):
        tree = sample_tree(Content([FOOD, VIEW, CHEAP], BEST), rng)
        assert [realise(tree).count(each.rest) for each in (BEST, FOOD, VIEW, CHEAP)] == [1] * 4
        seen |= tree_features(tree).keys()
    assert seen >= {"period", "and", "merge", "with", "because", "since", "so"}
    assert not any(name.startswith("period under") and name.split()[2] != "period" for name in seen)


def test_text_features_hold_no_topical_word():
    assert not any(
        "quill" in name.lower() or "555" in name for name in text_features("I am Quill's, 555.")
    )


@pytest.mark.parametrize("seed", range(3))
def test_boosting_matches_the_definition(seed):
    rng = random.Random(seed)
    items = [{name: n for name in "abcd" if (n := rng.randrange(4))} for _ in range(30)]
    pairs = [tuple(rng.sample(range(30), 2)) for _ in range(80)]
    weights, expected = [1 / 80] * 80, {}
    for _ in range(6):
        moves = {
            (name, t): [
                (items[a].get(name, 0) >= t) - (items[b].get(name, 0) >= t) for a, b in pairs
            ]
            for name in "abcd"
            for t in (1, 2, 3)
        }
        gains = {
            test: sum(w * m for w, m in zip(weights, own, strict=True))
            for test, own in moves.items()
        }
        best = max(gains, key=lambda test: round(abs(gains[test]), 12))
        alpha = math.log((1 + gains[best]) / (1 - gains[best])) / 2
        expected[best] = expected.get(best, 0) + alpha
        weights = [w * math.exp(-alpha * m) for w, m in zip(weights, moves[best], strict=True)]
        weights = [w / sum(weights) for w in weights]
    assert {rule[:2]: rule.weight for rule in boost(items, pairs, 6)} == pytest.approx(expected)


def test_ratings_change_the_next_wording_and_are_kept(bot, tmp_path):
    style = Style(tmp_path / "style.json", FACTS)
    for _ in range(8):
        for candidate in style.propose(bot.context("Is the mill any good?")):
            style.rate(candidate.text, 5 if "because" in candidate.text else 2)
    bot.parts.append(Style(tmp_path / "style.json", FACTS))
    assert "The Mill is the best because" in bot.reply("Tell me of The Mill.").text
    assert "because >= 1" in str(bot.part(Style).user.rules[0])
    assert "Mill" not in (tmp_path / "style.json").read_text()
