"""`JFTTrainer`: from a user's data and model to a private model and its guarantee."""

import copy
import random
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from selectivedp.accounting import Ledger, MissRate, default_delta
from selectivedp.attacks import Audit, Canary, audit_model, plant_canaries
from selectivedp.detect import get_detector
from selectivedp.detect.measure import DetectorScore, measure_detector
from selectivedp.devices import default_device, has_fast_bf16
from selectivedp.encoding import DEFAULT_MAX_LENGTH, Encoder
from selectivedp.engine import Engine, Entropy
from selectivedp.errors import InputError
from selectivedp.files import StrPath, require_unused
from selectivedp.models import load_model, quiet_transformers
from selectivedp.progress import progress_bar
from selectivedp.records import Source, Unit, spans_detector
from selectivedp.redact import Fakes, Masks, masked_share
from selectivedp.report import PrivacyReport
from selectivedp.report.html import write_report
from selectivedp.training.corpus import detect, load_corpus, repeats_notice
from selectivedp.training.dry_run import SAMPLE_UNITS, DryRun, training_seconds
from selectivedp.training.evaluation import perplexity
from selectivedp.training.ledger_store import LedgerStore, model_ledger
from selectivedp.training.loop import run_phase
from selectivedp.training.options import Options
from selectivedp.training.phases import Phase, plan_phases
from selectivedp.training.views import View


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
        self._output = None if chosen.output_dir is None else require_unused(chosen.output_dir)
        self._corpus = load_corpus(train_dataset, eval_dataset, chosen)
        count = len(self._corpus.train)
        self._delta = chosen.delta or default_delta(count)
        if self._delta * count >= 1:
            raise InputError(f"delta must be below 1/{count}, or whole units may be given away")
        self.model, self.tokenizer = load_model(model, tokenizer)
        self._encoder = Encoder(self.tokenizer, self._max_length())
        phases = self._plan(count)
        self._redacts = any(phase.mechanism.sees != "original" for phase in phases)
        spec = chosen.detector_spec
        self._detector = get_detector(spec) if self._redacts or chosen.audit else None
        self._entropy = Entropy(secure=chosen.secure_noise)
        self._result: TrainResult | None = None
        self._new_engine()

    def dry_run(self) -> DryRun:
        """The units, share masked, epsilons and time of a run, without training."""
        units = self._corpus.train
        sample = random.Random(self.options.seed).sample(units, min(len(units), SAMPLE_UNITS))
        start = time.perf_counter()
        sample = self._detect(sample)
        seconds = (time.perf_counter() - start) * len(units) / len(sample)
        score, miss_rate = self._misses(sample)
        units, _ = self._plant(units)
        phases = self._plan(len(units), miss_rate)
        earlier = model_ledger(self.model).entries
        ledger = Ledger([*earlier, *(phase.mechanism for phase in phases)])
        view = self._view(sample, phases[0])
        seconds += training_seconds(self._new_engine(), view, phases, len(self._corpus.unseen))
        share = (
            masked_share(record for unit in sample for record in unit) if self._redacts else None
        )
        privacy = self._report(ledger, len(earlier), len(units), miss_rate, score)
        return DryRun(privacy, share, seconds)

    def train(self) -> TrainResult:
        """Detect, then run each phase. Training again adds to the ledger."""
        if self._output is not None and self._result is None:
            require_unused(self._output)
        self._result = None
        units = self._detect(self._corpus.train)
        self._say(repeats_notice(units))
        score, miss_rate = self._misses(units)
        units, canaries = self._plant(units)
        reference = copy.deepcopy(self.model).cpu() if canaries else None
        phases = self._plan(len(units), miss_rate)
        engine, store = self._new_engine(), LedgerStore(self.model, self._output)
        if engine.slow_parameters:
            self._say(
                f"No fast rule covers {engine.slow_parameters[0]}, so units go one at a time."
            )
        earlier = len(store.ledger.entries)
        metrics = self._evaluate(engine, "perplexity_before")
        for number, phase in enumerate(phases, 1):
            with self._progress(f"Phase {number} of {len(phases)}, {phase.mechanism.name}") as show:
                run_phase(
                    engine,
                    phase,
                    self._view(units, phase),
                    store,
                    max_grad_norm=self.options.max_grad_norm,
                    entropy=self._entropy,
                    on_step=show,
                )
        metrics |= self._evaluate(engine, "perplexity_after")
        privacy = self._report(store.ledger, earlier, len(units), miss_rate, score, metrics)
        self._result = TrainResult(self.model, self.tokenizer, privacy, metrics)
        if canaries:
            del engine  # its gradients take as much memory as the reference
            self._result = replace(self._result, audit=self._audit(reference, canaries, privacy))
        return self._result

    def save_model(self, output_dir: StrPath | None = None) -> None:
        """Write a plain transformers folder, with privacy.json, a model card and report.html."""
        if self._result is None:
            raise InputError("there is no trained model to save; call train() first")
        folder = self._output if output_dir is None else Path(output_dir)
        if folder is None:
            raise InputError("save_model needs a folder, since the trainer has no output_dir")
        if self._output is None or folder.resolve() != self._output.resolve():
            require_unused(folder)
        self._result.privacy.save(folder)
        with quiet_transformers():
            self.tokenizer.save_pretrained(folder)
            self.model.save_pretrained(folder)
        write_report(folder, self._result.privacy, self._result.audit)

    def _max_length(self) -> int:
        limit = getattr(self.model.config, "max_position_embeddings", None)
        chosen = self.options.max_length
        if chosen and limit and chosen > limit:
            raise InputError(f"max_length is {chosen}, but the model reads at most {limit} tokens")
        return chosen or min(DEFAULT_MAX_LENGTH, limit or DEFAULT_MAX_LENGTH)

    def _new_engine(self) -> Engine:
        """Dropout stays off: its masks would tie a unit's gradient to its place in the batch."""
        device = torch.device("cpu") if self.options.use_cpu else default_device()
        if not self.options.use_cpu and self.model.device.type == "cuda":
            device = self.model.device
        if self.model.dtype.itemsize < 4:  # small updates vanish in half precision
            self.model.float()
        bf16 = self.options.bf16
        if bf16 is None:
            bf16 = has_fast_bf16(device) and self.model.dtype == torch.float32
        return Engine(self.model.to(device).eval(), bf16=bf16)

    def _plan(self, units: int, miss_rate: MissRate | None = None) -> list[Phase]:
        earlier = model_ledger(self.model).entries
        return plan_phases(self.options, units, self._delta, earlier, miss_rate)

    def _detect(self, units: list[Unit]) -> list[Unit]:
        if self._detector is None:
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

    def _view(self, units: Sequence[Unit], phase: Phase) -> View:
        replacer = Fakes() if self.options.replacement == "fakes" else Masks()
        original = phase.mechanism.sees == "original"
        return View(units, self._encoder, None if original else replacer, self.options.seed)

    def _evaluate(self, engine: Engine, name: str) -> dict[str, float]:
        if not self._corpus.unseen:
            return {}
        with self._progress("Evaluating") as show:
            return {name: perplexity(engine, View(self._corpus.unseen, self._encoder), show)}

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
            noise_source=self._entropy.source(self.model.device),
            base_model=self.model.config.name_or_path,
            unit_column=options.unit_column,
            miss_rate=miss_rate,
            detector_score=score,
            evaluation=metrics or None,
            earlier_phases=earlier,
        )

    def _progress(self, description: str) -> AbstractContextManager[Callable[[int, int], None]]:
        return progress_bar(description, self.options.progress)

    def _say(self, notice: str | None) -> None:
        if notice:
            print(notice, file=sys.stderr)
