"""The ranker that picks among the survivors as a demonstrator would."""

from pathlib import Path

from selectivedp_dialog.pipeline.encoders import Classifier
from selectivedp_dialog.pipeline.parts import Candidate, Context, SavedPart

PICKED, PASSED_OVER = "picked", "passed over"


class Imitator(SavedPart):
    """`classifier` reads the user's last message and a candidate."""

    name = "imitator"

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    def rank(self, context: Context, candidates: list[Candidate]) -> None:
        texts = [each.text for each in candidates]
        scores = self.classifier.log_chances(PICKED, [context.last] * len(texts), texts)
        for candidate, score in zip(candidates, scores, strict=True):
            candidate.score += score

    def save(self, folder: Path) -> None:
        self.classifier.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "Imitator":
        return cls(Classifier(folder))
