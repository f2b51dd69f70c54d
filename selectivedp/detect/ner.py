"""Any token-classification model from the hub or a folder."""

from collections.abc import Iterator, Sequence

import regex
import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

from selectivedp.detect.base import detect_in_windows
from selectivedp.detect.inference import BATCH_TOKENS, fixed_batches
from selectivedp.errors import DetectionError, InputError
from selectivedp.models import autocast, from_pretrained
from selectivedp.models.inference import for_scanning, inference_view
from selectivedp.models.int8 import in_int8
from selectivedp.models.padding import computing_only
from selectivedp.models.workload import Workload
from selectivedp.spans import Span

WINDOW_TOKENS = 128
INT8_MARGIN = 0.25  # off the logit of "no entity", so that a model's rounding errs towards masking
_LABELS = {"PER": "PERSON", "LOC": "LOCATION", "MISC": "NAME"}
_PREFIX = regex.compile(r"^[BIESLU]-")
_LINK = regex.compile(r"[ .@'’/_-]| ['’&-] ?")
_WORD_START = regex.compile(r"(?r)[\p{L}\p{N}\p{M}]{0,40}")
_WORD_END = regex.compile(r"[\p{L}\p{N}\p{M}]{0,40}")


class TokenClassifier:
    """Marks each word with a token whose chance of being in an entity is over `threshold`."""

    def __init__(self, model: str, threshold: float = 0.1) -> None:
        self.name, self.threshold = f"ner:{model}", threshold
        loaded, report = from_pretrained(
            AutoModelForTokenClassification, model, "detector", output_loading_info=True
        )
        names = [loaded.config.id2label[index] for index in range(loaded.config.num_labels)]
        if report["missing_keys"] or "O" not in names:
            raise InputError(f"{model} is not a trained token classifier with a label 'O'")
        self._tokenizer = from_pretrained(AutoTokenizer, model, "tokenizer")
        self._model = for_scanning(inference_view(loaded.float()), self._tokenizer)
        self._in_int8 = in_int8(self._model)
        self._workload = Workload(BATCH_TOKENS.get(self._model.device.type, BATCH_TOKENS["cpu"]))
        self._outside = names.index("O")
        self._labels = [_LABELS.get(kind := _PREFIX.sub("", name), kind) for name in names]

    def detect(self, texts: Sequence[str]) -> list[list[Span]]:
        return detect_in_windows(
            texts, lambda batch: ([span for span, _ in found] for found in self.entities(batch))
        )

    def entities(self, texts: list[str]) -> list[list[tuple[Span, float]]]:
        """Each text's entities in order, with the best chance that any of their tokens got."""
        if not texts:
            return []
        limit = min(WINDOW_TOKENS, self._tokenizer.model_max_length)
        encoded = self._tokenizer(
            texts,
            truncation=True,
            max_length=limit,
            stride=limit // 4,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
            split_special_tokens=True,
        )
        found: list[list[tuple[Span, float]]] = [[] for _ in texts]
        marked = self._workload.run(lambda size: list(self._entity_tokens(encoded.input_ids, size)))
        for row, token, label, chance in marked:
            index = encoded.overflow_to_sample_mapping[row]
            if word := _whole_word(texts[index], *encoded.offset_mapping[row][token]):
                found[index].append((Span(*word, label), chance))
        return list(map(_join, texts, found))

    def _entity_tokens(
        self, rows: list[list[int]], batch_tokens: int
    ) -> Iterator[tuple[int, int, str, float]]:
        batches = list(fixed_batches(rows, batch_tokens))
        outputs = [self._chances(ids, len(indices)) for indices, ids in batches]
        for (indices, ids), output in zip(batches, outputs, strict=True):
            chances = output[: len(indices)].cpu()
            if not chances.isfinite().all():
                raise DetectionError(f"{self.name} gave scores that are not numbers")
            inside = 1 - chances[..., self._outside]
            marked = (inside > self.threshold) & (ids[: len(indices)] >= 0)
            chances[..., self._outside] = 0
            columns = marked.nonzero(), chances.argmax(-1)[marked], inside[marked]
            for (row, token), kind, chance in zip(*(c.tolist() for c in columns), strict=True):
                yield indices[row], token, self._labels[kind], chance

    @torch.no_grad()
    def _chances(self, ids: torch.Tensor, rows: int) -> torch.Tensor:
        """Of each label at each token. The rows after the first `rows` are padding."""
        needed = (ids >= 0) & (torch.arange(len(ids)) < rows)[:, None]
        ids = ids.to(self._model.device)
        with (
            autocast(ids.device, False if self._in_int8 else None),
            computing_only(needed if self._in_int8 else None),
        ):
            output = self._model(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long())
        logits = output.logits.float()
        if self._in_int8:
            logits[..., self._outside] -= INT8_MARGIN
        return logits.softmax(-1)


def _whole_word(text: str, start: int, end: int) -> tuple[int, int] | None:
    """The word that a token is part of; None for punctuation and the model's own tokens."""
    start = end - len(text[start:end].lstrip())
    if not any(character.isalnum() for character in text[start:end]):
        return None
    return _WORD_START.match(text, 0, start).start(), _WORD_END.match(text, end).end()


def _join(text: str, words: list[tuple[Span, float]]) -> list[tuple[Span, float]]:
    """One entity for each word, or for neighbouring words of one label."""
    joined: list[tuple[Span, float]] = []
    for span, chance in sorted(words, key=lambda word: (word[0].start, -word[1])):
        if joined:
            last, best = joined[-1]
            linked = last.label == span.label and _LINK.fullmatch(text, last.end, span.start)
            if linked or span.start < last.end:
                span, chance = last._replace(end=max(last.end, span.end)), max(best, chance)
                joined.pop()
        joined.append((span, chance))
    return joined
