"""The part that words replies as one user likes them."""

from collections.abc import Mapping
from pathlib import Path

from selectivedp import InputError
from selectivedp.files import StrPath
from selectivedp.records import Source, read_table
from selectivedp_dialog.pipeline.parts import Candidate, Context, Part
from selectivedp_dialog.style.features import Features, text_features, tree_features
from selectivedp_dialog.style.spot import Clause, Content, Tree, realise, sample_tree
from selectivedp_dialog.style.user import Rated, UserStyle
from selectivedp_dialog.text import words

MAX_FACTS = 30  # about one subject
_TREES, _PROPOSED, _BONUS = 20, 3, 10.0


class Style(Part):
    """Ranks candidates by rules that are learned from one user's ratings.

    Args:
        path: The file that keeps those ratings, without noise. It need not exist yet.
        facts: Rows of `subject`, `verb` and `rest`. When the user names a subject, the sentence
            planner words its facts as the reply.
    """

    def __init__(self, path: StrPath | None = None, facts: Source | None = None) -> None:
        self._path = None if path is None else Path(path)
        self.user = (
            UserStyle.load(self._path) if self._path and self._path.exists() else UserStyle()
        )
        self.contents: Mapping[str, Content] = {} if facts is None else read_contents(facts)
        self._trees: dict[str, Tree] = {}

    def propose(self, context: Context) -> list[Candidate]:
        asked = f" {' '.join(words(context.last))} "
        named = [each for each in self.contents if f" {' '.join(words(each))} " in asked]
        if not named:
            return []
        trees = (
            sample_tree(self.contents[max(named, key=len)], context.rng) for _ in range(_TREES)
        )
        self._trees = {realise(tree): tree for tree in trees}
        best = sorted(self._trees, key=lambda text: -self.user.score(self._features(text)))[
            :_PROPOSED
        ]
        context.plan.public += best
        return [Candidate(text, score=_BONUS) for text in best]

    def rank(self, context: Context, candidates: list[Candidate]) -> None:
        """The rules' scores are scaled so that the best leads the worst by at most 2."""
        scores = [self.user.score(self._features(each.text)) for each in candidates]
        for candidate, score in zip(candidates, scores, strict=True):
            candidate.score += score / max(1, (max(scores) - min(scores)) / 2)

    def rate(self, reply: str, rating: float) -> None:
        """Learn from the user's rating of a reply, at once.

        Args:
            reply: The text that was sent.
            rating: From 1 to 5.
        """
        if not 1 <= rating <= 5:
            raise InputError("a rating is from 1 to 5")
        planned = next((text for text in self._trees if reply.endswith(text)), None)
        self.user.add(
            Rated(self._features(planned or reply), rating, "plan" if planned else "chat")
        )
        if self._path:
            self.user.save(self._path)

    def _features(self, text: str) -> Features:
        tree = self._trees.get(text)
        return text_features(text) + (tree_features(tree) if tree else Features())


def read_contents(source: Source) -> dict[str, Content]:
    """Rows of `subject`, `verb`, `rest` and perhaps `name`, which for a claim is "claim"."""
    clauses: dict[str, list[Clause]] = {}
    for row in read_table(source, "subject"):
        name = row.name("name").lower() if row.get("name") else "fact"
        clause = Clause(row.name("subject"), row.name("verb"), row.name("rest"), name)
        own = clauses.setdefault(clause.subject, [])
        own.append(clause)
        if len(own) > MAX_FACTS or [each.name for each in own].count("claim") > 1:
            raise InputError(f"{row.place}: a subject has at most one claim and {MAX_FACTS} rows")
    contents = {}
    for subject, own in clauses.items():
        facts = [each for each in own if each.name != "claim"] or own
        contents[subject] = Content(facts, next((each for each in own if each not in facts), None))
    return contents
