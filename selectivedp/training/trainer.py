"""The trainers: from a user's data and model to a private model and its guarantee."""

import random
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from selectivedp.accounting import Ledger, Mechanism, MissRate, default_delta
from selectivedp.attacks import Audit, Canary, audit_model, plant_canaries
from selectivedp.detect import get_detector
from selectivedp.detect.measure import DetectorScore, measure_detector
from selectivedp.engine import Engine, Entropy
from selectivedp.errors import InputError
from selectivedp.files import StrPath, require_unused
from selectivedp.models import cpu_copy
from selectivedp.processes import Processes
from selectivedp.progress import progress_bar
from selectivedp.records import Source, Unit, spans_detector
from selectivedp.redact import masked_share
from selectivedp.report import PrivacyReport
from selectivedp.training.checkpoint import Checkpoints
from selectivedp.training.corpus import (
    as_units,
    check_same_everywhere,
    detect,
    load_corpus,
    read_unseen,
    repeats_notice,
)
from selectivedp.training.dry_run import SAMPLE_UNITS, DryRun, phase_seconds
from selectivedp.training.evaluation import measure
from selectivedp.training.ledger_store import LedgerStore, model_ledger
from selectivedp.training.loop import run_phases
from selectivedp.training.options import SELECTIVE, Options
from selectivedp.training.phases import Phase, mechanisms, plan_phases
from selectivedp.training.placement import engine_for, place
from selectivedp.training.preparation import Preparation
from selectivedp.training.result import TrainResult
from selectivedp.training.run_folder import Claim, check_output, claimed, fingerprint
from selectivedp.training.saving import merged, save_folder
from selectivedp.training.schedules import ModelFacts
from selectivedp.training.tasks import Model, check_method, columns_for, load_task, task_of
from selectivedp.training.views import View


class _Run(NamedTuple):
    """What is settled before the first step, while the model is as it started."""

    settings: dict[str, Any]
    earlier: tuple[Mechanism, ...]
    phases: list[Phase]
    views: list[View]
    start: list[Any]
    units: int
    misses: tuple[DetectorScore | None, MissRate | None]
    canaries: list[Canary]
    reference: Any
    metrics: dict[str, float]


class JFTTrainer:
    """Fine-tunes a model so that the secrets in its data stay private.

    `model` is a hub name, a folder or a model object, which is trained in place. A data set is a
    path, a list of strings or dicts, a `datasets.Dataset` or a DataFrame. `options` are the
    fields of `Options`. Whatever can be checked without long work is checked here.
    """

    _method = "jft"

    def __init__(
        self,
        model: Model,
        train_dataset: Source,
        eval_dataset: Source | None = None,
        tokenizer: Any = None,
        **options: Any,
    ) -> None:
        options.setdefault("method", self._method)
        self.options = chosen = Options(**options)
        self._processes = Processes.join()
        self._progress = partial(progress_bar, show=chosen.progress and self._processes.leads)
        self._output = None if chosen.output_dir is None else check_output(Path(chosen.output_dir))
        self.task = task_of(model, chosen)
        self._columns = columns_for(self.task, chosen)
        self._corpus = corpus = load_corpus(train_dataset, eval_dataset, self._columns, chosen)
        check_same_everywhere(corpus, chosen, self._processes)
        count = len(corpus.train)
        self._delta = chosen.delta or default_delta(count)
        if self._delta * count >= 1:
            raise InputError(f"delta must be below 1/{count}, or whole units may be given away")
        records = corpus.sources["training data"]
        self.model, self._encoder = load_task(self.task, model, tokenizer, records, chosen)
        self.tokenizer = self._encoder.tokenizer
        check_method(self.task, self.model, chosen)
        notices = [self._encoder.check(records, name) for name, records in corpus.sources.items()]
        self._facts = ModelFacts.of(self.model, self.task)
        self._redacts = any(each.sees != "original" for each in mechanisms(self._plan(count)))
        self._detector = None
        if self._redacts or chosen.audit or chosen.detector or self._facts.recurrent:
            self._detector = get_detector(chosen.detector_spec)
        place(self.model, self._processes)
        if slow := self._engine().slow_parameters:
            notices.append(f"No fast rule covers {slow[0]}, so units are clipped one at a time.")
        if corpus.left_out:
            notices.append(f"{corpus.left_out} units are in the labelled sample, and left out.")
        self._say(*notices)
        self._interrupted: _Run | None = None
        self._result: TrainResult | None = None

    def dry_run(self) -> DryRun:
        """The units, share masked, epsilons and time of a run, without training."""
        options, units = self.options, self._corpus.train
        chosen = random.Random(options.seed).sample(
            range(len(units)), min(len(units), SAMPLE_UNITS)
        )
        start = time.perf_counter()
        sample = self._detect([units[index] for index in chosen])
        seconds = time.perf_counter() - start
        score, miss_rate = self._misses(sample)
        count = len(self._planted(units, 0)[0])
        phases = self._plan(count, miss_rate)
        start = time.perf_counter()
        whole = [replace(p, mechanism=replace(p.mechanism, sample_rate=1)) for p in phases]
        views = self._preparation(sample).views(whole)
        reached = min(1.0, phases[0].mechanism.steps * phases[0].mechanism.sample_rate)
        seconds = (seconds + reached * (time.perf_counter() - start)) * count / len(sample)
        for phase, view in zip(phases, views, strict=True):
            unseen = len(self._corpus.unseen) / len(phases)
            seconds += phase_seconds(self._engine(phase), view, phase, unseen)
        earlier = model_ledger(self.model).entries
        ledger = Ledger([*earlier, *mechanisms(phases)])
        privacy = self._report(ledger, len(earlier), count, (score, miss_rate))
        share = masked_share(chain.from_iterable(sample)) if self._redacts else None
        return DryRun(privacy, share, seconds / self._processes.count)

    def train(self, resume_from_checkpoint: bool = False) -> TrainResult:
        """Detect, run each phase and, with an `output_dir`, save. Every run adds to the ledger.

        `resume_from_checkpoint` continues the run that was interrupted in `output_dir`, if any.
        """
        if self._output is not None and self._result is None:
            check_output(self._output)
        kept = self._interrupted if resume_from_checkpoint else None
        settings = kept.settings if kept else self._settings()
        with claimed(self._output, settings, resume_from_checkpoint, self._processes) as claim:
            run = kept if kept and claim.resumed else self._prepare(settings, claim)
            self._interrupted = run
            result = self._result = self._fit(run, claim)
            if self._output is not None:
                self.save_model()
        self._interrupted = None
        if run.canaries:  # after saving, so that an interrupted audit does not cost the model
            audit = self._audit(run, result.privacy) if self._processes.leads else None
            result = self._result = replace(result, audit=audit)
            if self._output is not None:
                self.save_model()
        return result

    def evaluate(self, eval_dataset: Source) -> dict[str, float]:
        """The model's `perplexity` or `accuracy`, as it is now. This is outside the guarantee."""
        records = read_unseen(eval_dataset, self._columns)
        self._say(self._encoder.check(records, "evaluation data"))
        return self._measure(as_units(records))

    def save_model(self, output_dir: StrPath | None = None) -> None:
        """Write a plain transformers folder, with privacy.json, a model card and report.html."""
        if self._result is None:
            raise InputError("there is no trained model to save; call train() first")
        if model_ledger(self.model).entries != self._result.privacy.phases:
            raise InputError("the model has been trained since, so save it when that has finished")
        folder = self._output if output_dir is None else Path(output_dir)
        if folder is None:
            raise InputError("save_model needs a folder, since the trainer has no output_dir")
        if self._processes.leads:
            if self._output is None or folder.resolve() != self._output.resolve():
                require_unused(folder)
            result = self._result
            save_folder(folder, result.model, self.tokenizer, result.privacy, result.audit)
        self._processes.gather(None)  # so that any process may load it next

    def _settings(self) -> dict[str, Any]:
        """What a resumed run must repeat."""
        facts = {"the number of units": len(self._corpus.train), "detector": self._detector_name()}
        return self.options.fixed() | facts | {"the starting model": fingerprint(self.model)}

    def _prepare(self, settings: dict[str, Any], claim: Claim) -> _Run:
        units = self._detect(self._corpus.train)
        self._say(repeats_notice(units))
        misses = self._misses(units)
        units, canaries = self._planted(units, claim.canary_seed)
        phases = self._plan(len(units), misses[1])
        trained = [p for p in self.model.parameters() if p.requires_grad] if phases[0].mix else []
        return _Run(
            settings,
            model_ledger(self.model).entries,
            phases,
            self._preparation(units).views(phases),
            [parameter.detach().to("cpu", copy=True) for parameter in trained],
            len(units),
            misses,
            canaries,
            cpu_copy(self.model) if canaries else None,
            self._metrics("before"),
        )

    def _fit(self, run: _Run, claim: Claim) -> TrainResult:
        leads, planned = self._processes.leads, mechanisms(run.phases)
        folder = claim.folder if leads else None
        store = LedgerStore(self.model, run.earlier, planned, claim.resumed, folder)
        checkpoints = Checkpoints(
            self.model, run.start, claim.checkpoint, self.options.save_steps, leads
        )
        if claim.resumed:
            checkpoints.restore()
        if checkpoints.steps > sum(map(store.reserved, range(len(planned)))):
            raise InputError("cannot resume: the checkpoint has had more steps than the ledger")
        steps = (self._engine, store, checkpoints, self.options, self._progress)
        run_phases(run.phases, run.views, *steps)
        lost = sum(phase.mechanism.steps for phase in run.phases) - checkpoints.steps
        metrics = run.metrics | self._metrics("after")
        privacy = self._report(store.ledger, len(run.earlier), run.units, run.misses, metrics)
        model = merged(self.model) if self.options.lora_rank else self.model
        return TrainResult(model, self.tokenizer, privacy, metrics, lost_steps=lost)

    def _plan(self, units: int, miss_rate: MissRate | None = None) -> list[Phase]:
        return plan_phases(
            self.options,
            units,
            self._delta,
            self._facts,
            subset_units=len(self._corpus.subset),
            earlier=model_ledger(self.model).entries,
            miss_rate=miss_rate,
        )

    def _engine(self, phase: Phase | None = None) -> Engine:
        embeddings = phase is None or phase.train_embeddings
        return engine_for(self.model, self.options, self._processes, embeddings)

    def _detect(self, units: Sequence[Unit], anyway: bool = False) -> Sequence[Unit]:
        if self._detector is None or not (self._redacts or anyway):
            return units
        with self._progress("Detecting secrets") as show:
            return detect(units, self._detector, self._processes, show)

    def _misses(self, units: Sequence[Unit]) -> tuple[DetectorScore | None, MissRate | None]:
        if self._redacts and self._detector and self._corpus.labelled:
            score = measure_detector(self._corpus.labelled, self._detector)
            return score, MissRate.measured(score, units)
        if self._redacts and self.options.miss_rate:
            return None, MissRate.stated(self.options.miss_rate, units)
        return None, None

    def _planted(self, units: Sequence[Unit], seed: int) -> tuple[Sequence[Unit], list[Canary]]:
        return plant_canaries(units, seed=seed) if self.options.audit else (units, [])

    def _preparation(self, units: Sequence[Unit]) -> Preparation:
        subset, shared = self._detect(self._corpus.subset), (self._processes, self._progress)
        return Preparation(units, subset, self.model, self._encoder, self.options, *shared)

    def _audit(self, run: _Run, privacy: PrivacyReport) -> Audit:
        return audit_model(
            self.model,
            self.tokenizer,
            members=[record for unit in self._corpus.train for record in unit],
            non_members=[record for unit in self._corpus.unseen for record in unit],
            reference=run.reference.to(self.model.device),
            canaries=run.canaries,
            privacy=privacy,
            detector=self._detector,
            max_length=self._encoder.max_length,
            seed=self.options.seed,
            on_stage=lambda stage: self._say(f"Audit: {stage}" if self.options.progress else None),
        )

    def _metrics(self, when: str) -> dict[str, float]:
        found = self._measure(self._corpus.unseen) if self._corpus.unseen else {}
        return {f"{name}_{when}": value for name, value in found.items()}

    def _measure(self, units: Sequence[Unit]) -> dict[str, float]:
        by_kind = self._facts.recurrent and self.task == "causal"
        units = self._detect(units, anyway=True) if by_kind else units
        with self._progress("Evaluating") as show:
            return measure(self._engine(), self._encoder, units, by_kind, show)

    def _detector_name(self) -> str:
        options = self.options
        names = [options.spans and spans_detector(options.spans)]
        if self._detector and (options.detector or not names[0]):
            names.append(self._detector.name)
        return "+".join(map(str, filter(None, names))) if self._redacts else "none"

    def _report(
        self,
        ledger: Ledger,
        earlier: int,
        units: int,
        misses: tuple[DetectorScore | None, MissRate | None],
        metrics: dict[str, float] | None = None,
    ) -> PrivacyReport:
        options = self.options
        replaces = self._redacts and options.state != "noised"
        return PrivacyReport.from_ledger(
            ledger,
            delta=self._delta,
            units=units,
            method=options.method,
            detector=self._detector_name(),
            replacement=options.replacement if replaces else None,
            noise_source=Entropy(options.secure_noise).source(self.model.device),
            base_model=self.model.config.name_or_path,
            unit_column=options.unit_column,
            miss_rate=misses[1],
            detector_score=misses[0],
            evaluation=metrics or None,
            earlier_phases=earlier,
            task=self.task,
        )

    def _say(self, *notices: str | None) -> None:
        for notice in filter(None, notices if self._processes.leads else ()):
            print(notice, file=sys.stderr)


class SelectiveDPSGDTrainer(JFTTrainer):
    """Trains a recurrent language model with Selective-DPSGD, and takes `JFTTrainer`'s arguments.

    `model` is "lstm" or "gru" for a new one, a saved one's folder, or a module of your own.
    """

    _method = SELECTIVE
