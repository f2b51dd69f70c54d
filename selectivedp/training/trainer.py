"""`JFTTrainer`: from a user's data and model to a private model and its guarantee."""

import copy
import random
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from selectivedp.accounting import Ledger, Mechanism, MissRate, default_delta
from selectivedp.attacks import Audit, Canary, audit_model, plant_canaries
from selectivedp.detect import get_detector
from selectivedp.detect.measure import DetectorScore, measure_detector
from selectivedp.encoding import Encoder
from selectivedp.engine import Entropy
from selectivedp.errors import InputError
from selectivedp.files import StrPath, require_unused
from selectivedp.models import load_model, max_length_of, quiet_transformers
from selectivedp.progress import progress_bar
from selectivedp.records import Source, Unit, group_units, load_records, spans_detector
from selectivedp.redact import masked_share
from selectivedp.report import PrivacyReport
from selectivedp.report.html import write_report
from selectivedp.training.corpus import detect, load_corpus, repeats_notice
from selectivedp.training.dry_run import SAMPLE_UNITS, DryRun, phase_seconds
from selectivedp.training.evaluation import perplexity
from selectivedp.training.ledger_store import LedgerStore, model_ledger
from selectivedp.training.loop import run_phase
from selectivedp.training.mixing import mixed_with_start
from selectivedp.training.options import Options
from selectivedp.training.phases import Phase, plan_phases
from selectivedp.training.placement import engine_for, place, rate_scale
from selectivedp.training.screened import PublicModel
from selectivedp.training.views import View, build_views, needs_public_model


@dataclass(frozen=True)
class TrainResult:
    """A plain transformers model, its guarantee, and held-out perplexity if there was any data."""

    model: Any
    tokenizer: Any
    privacy: PrivacyReport
    metrics: dict[str, float]
    audit: Audit | None = None

    def __str__(self) -> str:
        parts = [str(part) for part in (self.privacy, self.audit) if part]
        if self.metrics:
            before, after = self.metrics["perplexity_before"], self.metrics["perplexity_after"]
            parts.insert(0, f"Held-out perplexity: {before:.2f} before, {after:.2f} after.")
        return "\n\n".join(parts)


class JFTTrainer:
    """Fine-tunes a causal language model so that the secrets in its data stay private.

    `model` is a hub name, a folder or a model object, which is trained in place. A data set is a
    path, a list of strings or dicts, a `datasets.Dataset` or a DataFrame. `options` are the
    fields of `Options`. Whatever can be checked without long work is checked here.
    """

    def __init__(
        self,
        model: StrPath | torch.nn.Module,
        train_dataset: Source,
        eval_dataset: Source | None = None,
        tokenizer: Any = None,
        **options: Any,
    ) -> None:
        self.options = chosen = Options(**options)
        self._progress = partial(progress_bar, show=chosen.progress)
        self._output = None if chosen.output_dir is None else require_unused(chosen.output_dir)
        self._corpus = load_corpus(train_dataset, eval_dataset, chosen)
        count = len(self._corpus.train)
        self._delta = chosen.delta or default_delta(count)
        if self._delta * count >= 1:
            raise InputError(f"delta must be below 1/{count}, or whole units may be given away")
        self.model, self.tokenizer = load_model(model, tokenizer)
        self._encoder = Encoder(self.tokenizer, max_length_of(self.model, chosen.max_length))
        for name, records in self._corpus.sources.items():
            self._encoder.check(records, name)
        planned = [phase.mechanism for phase in self._plan(count)]
        self._redacts = any(each.sees != "original" for each in planned)
        self._needs_public = needs_public_model(planned, chosen)
        self._detector = None
        if self._redacts or chosen.audit or chosen.detector:
            self._detector = get_detector(chosen.detector_spec)
        if self._corpus.left_out:
            self._say(f"{self._corpus.left_out} units are in the labelled sample, and left out.")
        self._owns_output = False
        self._result: TrainResult | None = None
        place(self.model)
        with engine_for(self.model, chosen) as engine:
            if slow := engine.slow_parameters:
                self._say(f"No fast rule covers {slow[0]}, so units are clipped one at a time.")

    def dry_run(self) -> DryRun:
        """The units, share masked, epsilons and time of a run, without training."""
        options, units = self.options, self._corpus.train
        sample = random.Random(options.seed).sample(units, min(len(units), SAMPLE_UNITS))
        public = self._public_model()
        start = time.perf_counter()
        sample = self._detect(sample)
        seconds = time.perf_counter() - start
        score, miss_rate = self._misses(sample)
        count = len(self._plant(units)[0])
        phases = self._plan(count, miss_rate)
        start = time.perf_counter()
        planned = [phase.mechanism for phase in phases]
        views = self._views(sample, [replace(each, sample_rate=1) for each in planned], public)
        reached = min(1.0, planned[0].steps * planned[0].sample_rate)
        seconds = (seconds + reached * (time.perf_counter() - start)) * count / len(sample)
        for phase, view in zip(phases, views, strict=True):
            with engine_for(self.model, options, phase.train_embeddings) as engine:
                unseen = len(self._corpus.unseen) / len(phases)
                seconds += phase_seconds(engine, view, phase, unseen)
        earlier = model_ledger(self.model).entries
        ledger = Ledger([*earlier, *planned])
        privacy = self._report(ledger, len(earlier), count, miss_rate, score)
        share = masked_share(chain.from_iterable(sample)) if self._redacts else None
        return DryRun(privacy, share, seconds)

    def train(self) -> TrainResult:
        """Detect, then run each phase. Training again adds to the ledger."""
        if self._output is not None and not self._owns_output:
            require_unused(self._output)
        self._result = None
        public = self._public_model()
        units = self._detect(self._corpus.train)
        self._say(repeats_notice(units))
        score, miss_rate = self._misses(units)
        units, canaries = self._plant(units)
        reference = copy.deepcopy(self.model).cpu() if canaries else None
        phases = self._plan(len(units), miss_rate)
        views = self._views(units, [phase.mechanism for phase in phases], public)
        del public
        store, self._owns_output = LedgerStore(self.model, self._output), True
        earlier = len(store.ledger.entries)
        metrics = self._metric("perplexity_before")
        with mixed_with_start(self.model, phases, self.options.pretrained_share):
            self._run(phases, views, store)
        metrics |= self._metric("perplexity_after")
        privacy = self._report(store.ledger, earlier, len(units), miss_rate, score, metrics)
        self._result = TrainResult(self.model, self.tokenizer, privacy, metrics)
        if canaries:
            if self._output is not None:
                self.save_model()  # an interrupted audit must not cost the model
            self._result = replace(self._result, audit=self._audit(reference, canaries, privacy))
        return self._result

    def evaluate(self, eval_dataset: Source) -> dict[str, float]:
        """The model's `perplexity` on a data set, as it is now. This is outside the guarantee."""
        records = load_records(eval_dataset, text_column=self.options.text_column)
        return {"perplexity": self._perplexity(group_units(records))}

    def save_model(self, output_dir: StrPath | None = None) -> None:
        """Write a plain transformers folder, with privacy.json, a model card and report.html."""
        if self._result is None:
            raise InputError("there is no trained model to save; call train() first")
        if model_ledger(self.model).entries != self._result.privacy.phases:
            raise InputError("the model has been trained since, so save it with the later trainer")
        folder = self._output if output_dir is None else Path(output_dir)
        if folder is None:
            raise InputError("save_model needs a folder, since the trainer has no output_dir")
        if self._output is None or folder.resolve() != self._output.resolve():
            require_unused(folder)
        model = self.model
        if hasattr(model, "peft_config"):  # an adapter alone would be saved without the ledger
            model = copy.deepcopy(model).merge_and_unload()
        self._result.privacy.save(folder)
        with quiet_transformers():
            self.tokenizer.save_pretrained(folder)
            model.save_pretrained(folder)
        write_report(folder, self._result.privacy, self._result.audit)

    def _run(self, phases: list[Phase], views: list[View], store: LedgerStore) -> None:
        for number, (phase, view) in enumerate(zip(phases, views, strict=True), 1):
            with (
                engine_for(self.model, self.options, phase.train_embeddings) as engine,
                self._progress(f"Phase {number} of {len(phases)}, {phase.mechanism.name}") as show,
            ):
                run_phase(engine, phase, view, store, self.options, show)
            del engine  # its gradients are as large as the model

    def _plan(self, units: int, miss_rate: MissRate | None = None) -> list[Phase]:
        return plan_phases(
            self.options,
            units,
            self._delta,
            subset_units=len(self._corpus.subset),
            rate_scale=rate_scale(self.model),
            earlier=model_ledger(self.model).entries,
            miss_rate=miss_rate,
        )

    def _detect(self, units: list[Unit]) -> list[Unit]:
        if self._detector is None or not self._redacts:
            return units
        with self._progress("Detecting secrets") as show:
            return detect(units, self._detector, show)

    def _misses(self, units: Sequence[Unit]) -> tuple[DetectorScore | None, MissRate | None]:
        if self._redacts and self._detector and self._corpus.labelled:
            score = measure_detector(self._corpus.labelled, self._detector)
            return score, MissRate.measured(score, units)
        if self._redacts and self.options.miss_rate:
            return None, MissRate.stated(self.options.miss_rate, units)
        return None, None

    def _plant(self, units: list[Unit]) -> tuple[list[Unit], list[Canary]]:
        return plant_canaries(units) if self.options.audit else (units, [])

    def _audit(self, reference: Any, canaries: list[Canary], privacy: PrivacyReport) -> Audit:
        return audit_model(
            self.model,
            self.tokenizer,
            members=[record for unit in self._corpus.train for record in unit],
            non_members=[record for unit in self._corpus.unseen for record in unit],
            reference=reference.to(self.model.device),
            canaries=canaries,
            privacy=privacy,
            detector=self._detector,
            max_length=self._encoder.max_length,
            seed=self.options.seed,
            on_stage=lambda stage: self._say(f"Audit: {stage}" if self.options.progress else None),
        )

    def _public_model(self) -> PublicModel | None:
        return PublicModel(self.model, self.tokenizer) if self._needs_public else None

    def _views(
        self, units: list[Unit], planned: list[Mechanism], public: PublicModel | None
    ) -> list[View]:
        subset = self._detect(self._corpus.subset)
        return build_views(
            planned, units, subset, self._encoder, public, self.options, self._progress
        )

    def _metric(self, name: str) -> dict[str, float]:
        return {name: self._perplexity(self._corpus.unseen)} if self._corpus.unseen else {}

    def _perplexity(self, units: list[Unit]) -> float:
        with engine_for(self.model, self.options) as engine, self._progress("Evaluating") as show:
            return perplexity(engine, View(units, self._encoder), show)

    def _report(
        self,
        ledger: Ledger,
        earlier: int,
        units: int,
        miss_rate: MissRate | None,
        score: DetectorScore | None,
        metrics: dict[str, float] | None = None,
    ) -> PrivacyReport:
        options = self.options
        names = [options.spans and spans_detector(options.spans)]
        if self._detector and (options.detector or not names[0]):
            names.append(self._detector.name)
        return PrivacyReport.from_ledger(
            ledger,
            delta=self._delta,
            units=units,
            method=options.method,
            detector="+".join(map(str, filter(None, names))) if self._redacts else "none",
            replacement=options.replacement if self._redacts else None,
            noise_source=Entropy(options.secure_noise).source(self.model.device),
            base_model=self.model.config.name_or_path,
            unit_column=options.unit_column,
            miss_rate=miss_rate,
            detector_score=score,
            evaluation=metrics or None,
            earlier_phases=earlier,
        )

    def _say(self, notice: str | None) -> None:
        if notice:
            print(notice, file=sys.stderr)
