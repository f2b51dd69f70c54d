"""Counts that describe how something is said. Their names are for people to read."""

import re
from collections import Counter
from itertools import pairwise

from selectivedp_dialog.style.spot import Clause, Tree, leaves
from selectivedp_dialog.text import content_words, sentences, words

Features = Counter[str]


def tree_features(tree: Tree) -> Features:
    """Operations, their ancestors, sisters and children, their sizes, and the order of facts."""
    names = [leaf.name for leaf in leaves(tree)]
    found = Counter({f"starts with {names[0]}": 1, f"ends with {names[-1]}": 1})
    found.update(f"{one} just before {other}" for one, other in pairwise(names))

    def visit(node: Tree, above: tuple[str, ...]) -> None:
        path = (node.name, *above)
        found.update(" under ".join(path[:depth]) for depth in range(2, min(len(path), 3) + 1))
        if not isinstance(node, Clause):
            sisters = f"{node.left.name}, {node.right.name}"
            found.update([node.name, f"sisters {sisters}", f"{node.name}({sisters})"])
            size = f"most clauses under {node.name}"
            found[size] = max(found[size], len(list(leaves(node))))
            visit(node.left, path)
            visit(node.right, path)

    visit(tree, ())
    return found


def text_features(text: str) -> Features:
    """For text with no tree. Only stop words are named, so no feature can hold a secret."""
    said, parts, topical = words(text), sentences(text), content_words(text)
    forms = ["*" if word.partition("'")[0] in topical else word.partition("'")[0] for word in said]
    found = Counter(f"the word '{form}'" for form in forms if form != "*")
    found.update(f"the words '{a} {b}'" for a, b in pairwise(forms) if "*" not in (a, b))
    found.update(f"the mark '{mark}'" for mark in re.findall(r"[,!?;:-]| [.,]", text))
    found["words"], found["sentences"], found["topical words"] = len(said), len(parts), len(topical)
    found["words in the longest sentence"] = max((len(words(each)) for each in parts), default=0)
    found["repeated topical words"] = forms.count("*") - len(topical)
    found["sentences in lower case"] = sum(each[0].islower() for each in parts)
    found["capitals"] = sum(map(str.isupper, text))
    return +found
