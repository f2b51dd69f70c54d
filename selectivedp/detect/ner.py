"""Any token-classification model from the hub or a folder."""

from collections.abc import Iterator, Sequence

import regex
import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

from selectivedp.detect.base import detect_in_windows
from selectivedp.detect.inference import fixed_batches, prepare
from selectivedp.devices import autocast
from selectivedp.errors import DetectionError, InputError
from selectivedp.models import _from_pretrained as from_pretrained
from selectivedp.spans import Span, merge_spans

WINDOW_TOKENS = 128
_LABELS = {"PER": "PERSON", "LOC": "LOCATION", "MISC": "NAME"}
_PREFIX = regex.compile(r"^[BIESLU]-")
_WORD_START = regex.compile(r"(?r)[\p{L}\p{N}\p{M}]{0,40}")
_WORD_END = regex.compile(r"[\p{L}\p{N}\p{M}]{0,40}")


class TokenClassifier:
    """Marks each word with a token whose chance of being in an entity is over `threshold`."""

    def __init__(self, model: str, threshold: float = 0.3) -> None:
        self.name, self.threshold = f"ner:{model}", threshold
        loaded, report = from_pretrained(
            AutoModelForTokenClassification, model, "detector", output_loading_info=True
        )
        names = [loaded.config.id2label[index] for index in range(loaded.config.num_labels)]
        if report["missing_keys"] or "O" not in names:
            raise InputError(f"{model} is not a trained token classifier with a label 'O'")
        self._model = prepare(loaded.float())
        self._tokenizer = from_pretrained(AutoTokenizer, model, "tokenizer")
        self._outside = names.index("O")
        self._labels = [_LABELS.get(kind := _PREFIX.sub("", name), kind) for name in names]

    def detect(self, texts: Sequence[str]) -> list[list[Span]]:
        return detect_in_windows(texts, self._find)

    def _find(self, texts: list[str]) -> list[list[Span]]:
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
        found: list[list[Span]] = [[] for _ in texts]
        for row, token, label in self._entity_tokens(encoded.input_ids):
            index = encoded.overflow_to_sample_mapping[row]
            found[index] += _whole_word(texts[index], *encoded.offset_mapping[row][token], label)
        return [_join(text, spans) for text, spans in zip(texts, found, strict=True)]

    def _entity_tokens(self, rows: list[list[int]]) -> Iterator[tuple[int, int, str]]:
        device = self._model.device
        for indices, ids in fixed_batches(rows, device):
            real = ids >= 0
            with torch.inference_mode(), autocast(device):
                logits = self._model(input_ids=ids.clamp(min=0), attention_mask=real.long()).logits
            chances = logits.float().softmax(-1)[: len(indices)].cpu().clone()
            if not chances.isfinite().all():
                raise DetectionError(f"{self.name} gave scores that are not numbers")
            inside = (1 - chances[..., self._outside] > self.threshold) & real[: len(indices)].cpu()
            chances[..., self._outside] = 0
            kinds = chances.argmax(-1)[inside].tolist()
            for (row, token), kind in zip(inside.nonzero().tolist(), kinds, strict=True):
                yield indices[row], token, self._labels[kind]


def _whole_word(text: str, start: int, end: int, label: str) -> Iterator[Span]:
    start += len(text[start:end]) - len(text[start:end].lstrip())
    if any(character.isalnum() for character in text[start:end]):
        before, after = _WORD_START.match(text, 0, start), _WORD_END.match(text, end)
        yield Span(before.start() if before else start, after.end() if after else end, label)


def _join(text: str, words: list[Span]) -> list[Span]:
    """One span for neighbouring words of one label."""
    joined: list[Span] = []
    for span in merge_spans(words):
        last = joined[-1] if joined else None
        if last and last.label == span.label and text[last.end : span.start] in (" ", *"-.@'’/_"):
            joined[-1] = last._replace(end=span.end)
        else:
            joined.append(span)
    return joined
