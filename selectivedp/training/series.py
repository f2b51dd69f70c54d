"""Several runs that make one product, and that are resumed as one."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from selectivedp.accounting import Guarantee
from selectivedp.errors import InputError
from selectivedp.files import StrPath, locked, require_unused
from selectivedp.models import load_model
from selectivedp.options import Options
from selectivedp.processes import Processes
from selectivedp.recipes import Phase
from selectivedp.training.fitting import Fitted, fit, fit_phase
from selectivedp.training.job import Job, readied
from selectivedp.training.run_folder import (
    Claim,
    check_repeated,
    claimed,
    is_finished,
    release,
    remove_drafts,
)
from selectivedp.training.tasks import KINDS
from selectivedp.versioned import read_json, write_json

FORMAT_VERSION = 1
_SETTINGS = "run.json"
_OWN_FILES = (_SETTINGS, "lock")


@dataclass
class Series:
    """Runs, each with a name. `open_series` makes one.

    Each run keeps its ledger and its checkpoint until the series ends. So in a resumed series, a
    run that had finished gives the same weights again, and draws no new noise.

    Attributes:
        output: The folder for the product; None if nothing is written.
        work: The folder within that which goes when the series ends well.
        lost_steps: Of all runs so far, those that a ledger counts and the weights never had.
    """

    output: Path | None = None
    work: Path | None = None
    lost_steps: int = 0

    def fit(self, name: str, job: Job) -> Fitted:
        """`fit` a job, or go on from what an earlier try left under this name."""
        if self.work is not None and is_finished(self.work / name):
            fitted = _saved(self.work / name)
        else:
            job = readied(job)
            with self._claimed(name, job.settings()) as claim:
                fitted = fit(job, claim)
        self.lost_steps += fitted.guarantee.lost_steps
        return fitted

    def fit_phase(
        self,
        model: Any,
        phase: Phase,
        options: Options,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        """`fit_phase`, or go on from what an earlier try left under the phase's name."""
        settings = options.fixed() | {"the number of items": phase.view.size(0, 0)}
        with self._claimed(phase.name, settings) as claim:
            self.lost_steps += fit_phase(model, phase, options, weights=weights, claim=claim)

    def _claimed(self, name: str, settings: Mapping[str, Any]) -> AbstractContextManager[Claim]:
        folder = None if self.work is None else self.work / name
        resume = folder is not None
        return claimed(folder, settings, resume, Processes.join(), keeps_checkpoint=True)


@contextmanager
def open_series(
    output_dir: StrPath | None,
    settings: Mapping[str, Any],
    resume: bool = False,
    work_name: str = "unfinished-series",
) -> Iterator[Series]:
    """Hold a folder for several runs. Write their product to `Series.output` within the block.

    Args:
        output_dir: An unused folder, or an unfinished series'. With None, nothing is written.
        settings: What a resumed series must repeat, as JSON values. They are written to the
            folder, so nothing in them may depend on the data's text.
        resume: Whether to continue an unfinished series there, if there is one.
        work_name: The name of the work folder.

    Examples:
        >>> from selectivedp.training import load_job
        >>> tiny = {"hidden_size": 8, "vocab_size": 300, "max_steps": 2, "progress": False}
        >>> options = Options.of({"method": "dpsgd", "detector": "supplied", **tiny})
        >>> with open_series(None, {}) as series:
        ...     for cell in ("gru", "lstm"):
        ...         job = load_job(cell, ["Hello.", "Goodbye."], options=options)
        ...         fitted = series.fit(cell, job)
        >>> series.lost_steps
        0
    """
    if output_dir is None:
        if resume:
            raise InputError("resuming needs the output_dir of the run that was interrupted")
        yield Series()
        return
    output = Path(output_dir).expanduser()
    work = output / work_name
    if not work.is_dir():
        require_unused(output)
    with ExitStack() as lock:
        lock.enter_context(locked(work, output))
        remove_drafts(work)
        _begin(work, settings, resume)
        try:
            yield Series(output, work)
        except BaseException:
            if not _has_begun(work):
                release(work, lock)
            raise
        release(work, lock)


def _begin(work: Path, settings: Mapping[str, Any], resume: bool) -> None:
    """Store a new series' settings, or hold a resumed one to its first try's."""
    path, output = work / _SETTINGS, work.parent
    if not _has_begun(work):
        write_json(path, FORMAT_VERSION, settings)
    elif not path.exists():
        raise InputError(f"{output} is already in use; choose another output or remove it")
    elif not resume:
        raise InputError(
            f"{output} holds an unfinished run; continue it with --resume (resume=True), "
            "or choose another output"
        )
    else:
        check_repeated(read_json(path, FORMAT_VERSION), settings)


def _has_begun(work: Path) -> bool:
    """Whether a run has left anything, or a part of the product has been written."""
    has_runs = any(path.name not in _OWN_FILES for path in work.iterdir())
    return has_runs or any(path != work for path in work.parent.iterdir())


def _saved(folder: Path) -> Fitted:
    """A finished run as release 0.1.0 kept it: a saved model, and no checkpoint."""
    guarantee = Guarantee.load(folder)
    model, tokenizer = load_model(folder, None, KINDS[guarantee.task].auto_class)
    return Fitted(model, tokenizer, guarantee, metrics={}, canaries=[], reference=None)
