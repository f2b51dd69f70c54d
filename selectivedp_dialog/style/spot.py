"""The sentence planner: from what to say to trees of how to say it, and their text."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from selectivedp import InputError


class Clause(NamedTuple):
    """As in ("The Mill", "has", "good food"). `name` stands for it in features, such as "food"."""

    subject: str
    verb: str
    rest: str
    name: str = "fact"


class Content(NamedTuple):
    """Facts, and perhaps a claim that they justify."""

    facts: Sequence[Clause]
    claim: Clause | None = None


@dataclass(frozen=True)
class Node:
    """`name` is the operation that joins two subtrees."""

    name: str
    left: "Tree"
    right: "Tree"


Tree = Node | Clause
_JOINTS = {"and": ", and ", "because": " because ", "so": ", so "}


def sample_tree(content: Content, rng: random.Random) -> Tree:
    """Order the facts at random, and join neighbours by any operation that suits them."""
    if not content.facts:
        raise InputError("a content plan needs a fact")
    trees: list[Tree] = list(rng.sample(content.facts, len(content.facts)))
    while len(trees) > 1:
        index = rng.randrange(len(trees) - 1)
        left, right = trees[index : index + 2]
        trees[index : index + 2] = [Node(rng.choice(_operations(left, right)), left, right)]
    if content.claim is None:
        return trees[0]
    name = rng.choice(["period"] + ["because", "since", "so"] * _is_sentence(trees[0]))
    claim_first = name == "because" or (name == "period" and rng.random() < 0.5)
    return Node(name, *(content.claim, trees[0])[:: 1 if claim_first else -1])


def realise(tree: Tree) -> str:
    """The text. A subject that was the last one mentioned becomes "it"."""
    last = None

    def subject(clause: Clause) -> str:
        nonlocal last
        repeated, last = clause.subject == last, clause.subject
        return "it" if repeated and clause.verb.partition(" ")[0].endswith("s") else clause.subject

    def text(tree: Tree) -> str:
        if isinstance(tree, Clause) or tree.name == "merge":
            first, *_ = clauses = list(leaves(tree))
            return f"{subject(first)} {first.verb} {_listed([each.rest for each in clauses])}"
        left = text(tree.left)
        if tree.name == "with":
            return f"{left}, with {_listed([each.rest for each in leaves(tree.right)])}"
        right = text(tree.right)
        if tree.name == "period":
            return f"{left}. {_capital(right)}"
        return (
            f"since {left}, {right}" if tree.name == "since" else left + _JOINTS[tree.name] + right
        )

    return _capital(text(tree)) + "."


def leaves(tree: Tree) -> Iterator[Clause]:
    if isinstance(tree, Clause):
        yield tree
    else:
        yield from (*leaves(tree.left), *leaves(tree.right))


def _operations(left: Tree, right: Tree) -> list[str]:
    names = ["period"] + ["and"] * (_is_sentence(left) and _is_sentence(right))
    if all(isinstance(tree, Clause) or tree.name == "merge" for tree in (left, right)):
        one, other = next(leaves(left)), next(leaves(right))
        names += ["merge"] * (one[:2] == other[:2])
        names += ["with"] * (one.subject == other.subject and other.verb in ("has", "have"))
    return names


def _is_sentence(tree: Tree) -> bool:
    """A full stop cannot stand inside another operation, so only the root need be looked at."""
    return isinstance(tree, Clause) or tree.name != "period"


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
