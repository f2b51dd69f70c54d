"""Finding the story that goes with a persona's sentence."""

from collections.abc import Sequence

from selectivedp_dialog.pipeline.encoders import SMALL_ENCODER, public_embedder

_NEAREST = 32


class Stories:
    """Stories are ranked by BERTScore, among those whose embeddings are nearest."""

    def __init__(self, stories: Sequence[str]) -> None:
        self._stories, self._embed = stories, public_embedder(SMALL_ENCODER)
        self._vectors = self._embed(stories)

    def find(self, sentence: str) -> str:
        cosines = self._vectors @ self._embed([sentence])[0]
        near = [
            self._stories[i] for i in cosines.topk(min(_NEAREST, len(cosines))).indices.tolist()
        ]
        return max(zip(bert_scores(sentence, near), near, strict=True))[1]


def bert_scores(text: str, others: Sequence[str]) -> list[float]:
    """F1 of matching each token with the most similar one of the other text."""
    own, *rest = public_embedder(SMALL_ENCODER).tokens([text, *others])
    scores = []
    for cosines in (own @ other.T for other in rest):
        recall, precision = (float(cosines.amax(side).mean()) for side in (1, 0))
        scores.append(2 * recall * precision / max(recall + precision, 1e-9))
    return scores
