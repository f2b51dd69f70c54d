"""A user's data, model and options, checked and loaded, with what can be asked of them."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from selectivedp.accounting import (
    DetectorScore,
    Ledger,
    Mechanism,
    MissRate,
    RunColumns,
    default_delta,
)
from selectivedp.attacks import Canary, plant_canaries
from selectivedp.detect import get_detector
from selectivedp.detect.measure import measure_detector
from selectivedp.detect.registry import get_policy
from selectivedp.engine import Engine, Entropy
from selectivedp.errors import InputError
from selectivedp.models import model_ledger
from selectivedp.processes import Processes
from selectivedp.progress import progress_bar
from selectivedp.records import Source, Unit, spans_detector
from selectivedp.report import PrivacyReport
from selectivedp.training.corpus import check_same_everywhere, detect, load_corpus
from selectivedp.training.evaluation import measure
from selectivedp.training.options import Options
from selectivedp.training.phases import Phase, mechanisms, plan_phases
from selectivedp.training.placement import engine_for, place
from selectivedp.training.preparation import Preparation
from selectivedp.training.schedules import ModelFacts
from selectivedp.training.tasks import Model, check_method, columns_for, load_task, task_of
from selectivedp.training.views import View


class Misses(NamedTuple):
    """What is known of the secrets that the detector misses."""

    score: DetectorScore | None = None
    rate: MissRate | None = None


class Job:
    """Whatever can be checked without long work is checked here. Nothing here changes a weight."""

    def __init__(
        self, model: Model, train: Source, unseen: Source | None, tokenizer: Any, options: Options
    ) -> None:
        self.options, self.processes = options, Processes.join()
        self.progress = partial(progress_bar, show=options.progress and self.processes.leads)
        self.task = task_of(model, options)
        self.columns = columns_for(self.task, options)
        self.corpus = corpus = load_corpus(train, unseen, self.columns, options)
        check_same_everywhere(corpus, options, self.processes)
        count = len(corpus.train)
        self._delta = options.delta or default_delta(count)
        if self._delta * count >= 1:
            raise InputError(f"delta must be below 1/{count}, or whole units may be given away")
        records = corpus.sources["training data"]
        self.model, self.encoder = load_task(self.task, model, tokenizer, records, options)
        check_method(self.task, self.model, options)
        notices = [self.encoder.check(records, name) for name, records in corpus.sources.items()]
        self._facts = ModelFacts.of(self.model, self.task)
        self.redacts = any(each.sees != "original" for each in mechanisms(self.plan(count)))
        self._by_kind = self._facts.recurrent and self.task == "causal"
        self.detector = None
        if self.redacts or options.audit or options.detector:
            self.detector = get_detector(options.detector_spec)
        place(self.model, self.processes)
        if slow := self.engine().slow_parameters:
            notices.append(f"No fast rule covers {slow[0]}, so units are clipped one at a time.")
        if corpus.left_out:
            notices.append(f"{corpus.left_out} units are in the labelled sample, and left out.")
        self.say(*notices)

    def earlier(self) -> tuple[Mechanism, ...]:
        """The ledger that a run starts from."""
        return (*model_ledger(self.model).entries, *self.options.spent)

    def plan(self, units: int, miss_rate: MissRate | None = None) -> list[Phase]:
        return plan_phases(
            self.options,
            units,
            self._delta,
            self._facts,
            subset_units=len(self.corpus.subset),
            earlier=self.earlier(),
            miss_rate=miss_rate,
        )

    def engine(self, phase: Phase | None = None) -> Engine:
        embeddings = phase is None or phase.train_embeddings
        return engine_for(self.model, self.options, self.processes, embeddings)

    def detected(self, units: Sequence[Unit]) -> Sequence[Unit]:
        """The units with their secrets marked, if any phase needs that."""
        return self._detect(units) if self.redacts else units

    def misses(self, units: Sequence[Unit]) -> Misses:
        if self.redacts and self.detector and self.corpus.labelled:
            score = measure_detector(self.corpus.labelled, self.detector)
            return Misses(score, MissRate.measured(score, units))
        if self.redacts and self.options.miss_rate:
            return Misses(None, MissRate.stated(self.options.miss_rate, units))
        return Misses()

    def planted(self, units: Sequence[Unit], seed: int) -> tuple[Sequence[Unit], list[Canary]]:
        if not self.options.audit:
            return units, []
        return plant_canaries(units, seed=seed, in_chat=self.task == "chat")

    def views(self, units: Sequence[Unit], phases: Sequence[Phase]) -> list[View]:
        subset, shared = self.detected(self.corpus.subset), (self.processes, self.progress)
        allowed = get_policy(self.detector or "supplied").allowed
        preparation = Preparation(
            units, subset, self.model, self.encoder, self.options, allowed, *shared
        )
        return preparation.views(phases)

    def measure(self, units: Sequence[Unit]) -> dict[str, float]:
        units = self._detect(units) if self._by_kind else units
        with self.progress("Evaluating") as show:
            return measure(self.engine(), self.encoder, units, self._by_kind, show)

    def detector_name(self) -> str:
        names = [self.options.spans and spans_detector(self.options.spans)]
        if self.detector and (self.options.detector or not names[0]):
            names.append(self.detector.name)
        return "+".join(map(str, filter(None, names))) if self.redacts else "none"

    def report(
        self,
        ledger: Ledger,
        earlier: int,
        units: int,
        misses: Misses,
        metrics: dict[str, float] | None = None,
        lost_steps: int = 0,
    ) -> PrivacyReport:
        options = self.options
        replaces = self.redacts and options.state != "noised"
        return PrivacyReport.from_ledger(
            ledger,
            delta=self._delta,
            units=len(self.corpus.train),
            canary_units=units - len(self.corpus.train),
            lost_steps=lost_steps,
            columns=RunColumns(self.columns.text, self.columns.target, self.columns.secrets),
            max_length=self.encoder.max_length,
            supplied_spans=options.spans is not None,
            method=options.method,
            detector=self.detector_name(),
            replacement=options.replacement if replaces else None,
            noise_source=Entropy(options.secure_noise).source(self.model.device),
            base_model=self.model.config.name_or_path,
            unit_column=self.corpus.unit_column,
            miss_rate=misses.rate,
            detector_score=misses.score,
            evaluation=metrics or None,
            earlier_phases=earlier,
            task=self.task,
        )

    def say(self, *notices: str | None) -> None:
        for notice in filter(None, dict.fromkeys(notices) if self.processes.leads else ()):
            print(notice, file=sys.stderr)

    def _detect(self, units: Sequence[Unit]) -> Sequence[Unit]:
        self.detector = self.detector or get_detector(self.options.detector_spec)
        with self.progress("Detecting secrets") as show:
            return detect(units, self.detector, self.processes, show)
