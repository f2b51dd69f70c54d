"""The trainers: from a user's data and model to a private model and its guarantee."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from selectivedp.accounting import Mechanism
from selectivedp.attacks import Audit, Canary, audit_model
from selectivedp.errors import InputError
from selectivedp.files import StrPath, require_unused
from selectivedp.models import cpu_copy, model_ledger
from selectivedp.records import Source
from selectivedp.report import PrivacyReport
from selectivedp.training.checkpoint import Checkpoints
from selectivedp.training.corpus import as_units, read_unseen, secrets_notice
from selectivedp.training.dry_run import DryRun, dry_run
from selectivedp.training.job import Job, Misses
from selectivedp.training.ledger_store import LedgerStore
from selectivedp.training.loop import run_phases
from selectivedp.training.options import SELECTIVE, Options
from selectivedp.training.phases import Phase, mechanisms
from selectivedp.training.result import TrainResult
from selectivedp.training.run_folder import Claim, check_output, claimed, fingerprint
from selectivedp.training.saving import merged
from selectivedp.training.tasks import Model
from selectivedp.training.views import View


class _Run(NamedTuple):
    """What is settled before the first step, while the model is as it started."""

    settings: dict[str, Any]
    earlier: tuple[Mechanism, ...]
    phases: list[Phase]
    views: list[View]
    start: list[Any]
    units: int
    misses: Misses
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
        self.options = chosen = Options.of(options)
        self._output = None if chosen.output_dir is None else check_output(chosen.output_dir)
        self._job = job = Job(model, train_dataset, eval_dataset, tokenizer, chosen)
        self.model, self.tokenizer = job.model, job.encoder.tokenizer
        self._interrupted: _Run | None = None
        self._left: tuple[Mechanism, ...] = ()
        self._result: TrainResult | None = None

    def dry_run(self) -> DryRun:
        """The units, share masked, epsilons and time of a run, without training."""
        return dry_run(self._job)

    def train(self, resume_from_checkpoint: bool = False) -> TrainResult:
        """Detect, run each phase and, with an `output_dir`, save. Every run adds to the ledger.

        `resume_from_checkpoint` continues the run that was interrupted in `output_dir`, if any.
        """
        if self._output is not None and self._result is None:
            check_output(self._output)
        is_as_left = model_ledger(self.model).entries == self._left  # not trained by another since
        kept = self._interrupted if resume_from_checkpoint and is_as_left else None
        processes = self._job.processes
        settings = kept.settings if kept else self._settings()
        with claimed(self._output, settings, resume_from_checkpoint, processes) as claim:
            run = kept if kept and claim.resumed else self._prepare(settings, claim)
            self._interrupted = run
            try:
                result = self._result = self._fit(run, claim)
            finally:
                self._left = model_ledger(self.model).entries
            if self._output is not None:
                self.save_model()
        self._interrupted = None
        if run.canaries:  # after saving, so that an interrupted audit does not cost the model
            audit = self._audit(run, result.privacy) if processes.leads else None
            result = self._result = replace(result, audit=audit)
            if self._output is not None:
                self.save_model()
        return result

    def evaluate(self, eval_dataset: Source) -> dict[str, float]:
        """The model's `perplexity` or `accuracy`, as it is now. This is outside the guarantee."""
        job = self._job
        records = read_unseen(eval_dataset, job.columns)
        job.say(job.encoder.check(records, "evaluation data"))
        return job.measure(as_units(records))

    def save_model(self, output_dir: StrPath | None = None) -> None:
        """Write a plain transformers folder, with privacy.json, a model card and report.html."""
        result = self._result
        if result is None:
            raise InputError("there is no trained model to save; call train() first")
        if model_ledger(self.model).entries != result.privacy.phases:
            raise InputError("the model has been trained since, so save it when that has finished")
        folder = self._output if output_dir is None else Path(output_dir).expanduser()
        if folder is None:
            raise InputError("save_model needs a folder, since the trainer has no output_dir")
        if self._job.processes.leads:
            if self._output is None or folder.resolve() != self._output.resolve():
                require_unused(folder)
            result.save(folder)
        self._job.processes.gather(None)  # so that any process may load it next

    def _settings(self) -> dict[str, Any]:
        """What a resumed run must repeat."""
        return self.options.fixed() | {
            "the number of units": len(self._job.corpus.train),
            "detector": self._job.detector_name(),
            "the starting model": fingerprint(self.model),
        }

    def _prepare(self, settings: dict[str, Any], claim: Claim) -> _Run:
        job = self._job
        units = job.detected(job.corpus.train)
        job.say(secrets_notice(units, expected=job.redacts and not job.corpus.subset))
        misses = job.misses(units)
        units, canaries = job.planted(units, claim.canary_seed)
        phases = job.plan(len(units), misses.rate)
        mixed = [p for p in self.model.parameters() if p.requires_grad] if phases[0].mix else []
        return _Run(
            settings=settings,
            earlier=job.earlier(),
            phases=phases,
            views=job.views(units, phases),
            start=[parameter.detach().to("cpu", copy=True) for parameter in mixed],
            units=len(units),
            misses=misses,
            canaries=canaries,
            reference=cpu_copy(self.model) if canaries else None,
            metrics=self._metrics("before"),
        )

    def _fit(self, run: _Run, claim: Claim) -> TrainResult:
        job, model, options = self._job, self.model, self.options
        leads, planned = job.processes.leads, mechanisms(run.phases)
        folder = claim.folder if leads else None
        store = LedgerStore(model, run.earlier, planned, claim.resumed, folder)
        checkpoints = Checkpoints(model, run.start, claim.checkpoint, options.save_steps, leads)
        if claim.resumed:
            checkpoints.restore()
        if checkpoints.steps > sum(map(store.reserved, range(len(planned)))):
            raise InputError("cannot resume: the checkpoint has had more steps than the ledger")
        run_phases(run.phases, run.views, job.engine, store, checkpoints, options, job.progress)
        lost = sum(phase.mechanism.steps for phase in run.phases) - checkpoints.steps
        metrics = run.metrics | self._metrics("after")
        privacy = job.report(store.ledger, len(run.earlier), run.units, run.misses, metrics, lost)
        return TrainResult(merged(model), self.tokenizer, privacy, metrics, lost_steps=lost)

    def _audit(self, run: _Run, privacy: PrivacyReport) -> Audit:
        job = self._job
        audit = audit_model(
            self.model,
            self.tokenizer,
            members=[record for unit in job.corpus.train for record in unit],
            non_members=[record for unit in job.corpus.unseen for record in unit],
            reference=run.reference.to(self.model.device),
            canaries=run.canaries,
            privacy=privacy,
            detector=job.detector,
            max_length=job.encoder.max_length,
            seed=self.options.seed,
            on_stage=lambda stage: job.say(f"Audit: {stage}" if self.options.progress else None),
        )
        if job.corpus.subset:
            audit.notes.append(
                "The subset that the user screened held no canaries and was not attacked. "
                "A secret that was missed there may be memorised, whatever the verdict."
            )
        return audit

    def _metrics(self, when: str) -> dict[str, float]:
        unseen = self._job.corpus.unseen
        found = self._job.measure(unseen) if unseen else {}
        return {f"{name}_{when}": value for name, value in found.items()}


class SelectiveDPSGDTrainer(JFTTrainer):
    """Trains a recurrent language model with Selective-DPSGD, and takes `JFTTrainer`'s arguments.

    `model` is "lstm" or "gru" for a new one, a saved one's folder, or a module of your own.
    """

    _method = SELECTIVE
