"""Detectors that rest on a trained spaCy pipeline: the JFT paper's four tiers, and Presidio."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import spacy

from selectivedp.detect.base import detect_in_windows
from selectivedp.errors import DetectionError, InputError
from selectivedp.spans import Span

_FEW_ENTITIES = ("PERSON", "ORG", "DATE", "GPE")


def load_pipeline(name: str) -> Any:
    try:
        return spacy.load(name)
    except OSError:
        raise InputError(
            f"this detector needs spaCy's {name}: run `python -m spacy download {name}`, "
            f"or install conda-forge's spacy-model-{name}"
        ) from None


class Tier:
    """A tier of Shi et al., "Just Fine-tune Twice" (2022). Each level adds to the one below."""

    def __init__(self, name: str, level: int) -> None:
        self.name, self._level = name, level
        self._pipeline = load_pipeline("en_core_web_sm")

    def detect(self, texts: Sequence[str]) -> list[list[Span]]:
        return detect_in_windows(texts, self._find)

    def _find(self, texts: list[str]) -> Iterator[Iterator[Span]]:
        unused = ["lemmatizer"]
        return map(self._spans, self._pipeline.pipe(texts, disable=unused, batch_size=16))

    def _spans(self, document: Any) -> Iterator[Span]:
        for entity in document.ents:
            if self._level > 0 or entity.label_ in _FEW_ENTITIES:
                yield Span(entity.start_char, entity.end_char, entity.label_)
        for token in document if self._level > 1 else ():
            if not token.is_space and (label := self._role(token)):
                yield Span(token.idx, token.idx + len(token), label)

    def _role(self, token: Any) -> str | None:
        if token.pos_ in ("PROPN", "PRON"):
            return token.pos_
        for role in ("subj", "obj"):
            if role in token.dep_:
                return role.upper()
        if self._level > 2 and (token.pos_ == "VERB" or token.dep_ == "ROOT"):
            return "VERB" if token.pos_ == "VERB" else "ROOT"
        return None


class Presidio:
    """Presidio's analyzer with its stock settings, kept off the network and failing closed."""

    def __init__(self, name: str, pipeline: str) -> None:
        from presidio_analyzer import AnalyzerEngine
        from presidio_analyzer.nlp_engine import (
            NerModelConfiguration,
            NlpEngineProvider,
            SpacyNlpEngine,
        )
        from presidio_analyzer.predefined_recognizers import EmailRecognizer
        from tldextract import TLDExtract

        self.name = name
        stock = NlpEngineProvider().nlp_configuration["ner_model_configuration"]
        engine: Any = SpacyNlpEngine(ner_model_configuration=NerModelConfiguration.from_dict(stock))
        engine.nlp = {"en": load_pipeline(pipeline)}  # or Presidio downloads a missing one
        self._nlp, self._engine = engine, AnalyzerEngine(nlp_engine=engine)
        suffixes = TLDExtract(suffix_list_urls=(), cache_dir=None)  # the list that it ships with
        for recognizer in self._engine.registry.recognizers:
            if isinstance(recognizer, EmailRecognizer):
                vars(recognizer)["validate_result"] = lambda text: bool(suffixes(text).fqdn)

    def detect(self, texts: Sequence[str]) -> list[list[Span]]:
        logger = logging.getLogger("presidio-analyzer")
        level, disabled, everywhere = logger.level, logger.disabled, logging.root.manager.disable
        logger.addFilter(_refuse_timeouts)
        logger.setLevel(logging.WARNING)  # below that it logs the words around each match
        logger.disabled = False
        logging.disable(logging.NOTSET)  # or no record reaches the filter
        try:
            return detect_in_windows(texts, self._find)
        finally:
            logger.removeFilter(_refuse_timeouts)
            logger.setLevel(level)
            logger.disabled = disabled
            logging.disable(everywhere)

    def _find(self, texts: list[str]) -> Iterator[list[Span]]:
        for text, parsed in self._nlp.process_batch(texts, "en", batch_size=16):
            results = self._engine.analyze(text, "en", nlp_artifacts=parsed)
            results.sort(key=lambda result: -result.score)
            yield [Span(result.start, result.end, result.entity_type) for result in results]


def _refuse_timeouts(record: logging.LogRecord) -> bool:
    """Presidio only logs a pattern that timed out, and carries on without its matches."""
    if "timed out" in str(record.msg):
        raise DetectionError("one of Presidio's patterns timed out on a text") from None
    return False
