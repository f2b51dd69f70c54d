"""The output folder while a run is unfinished: its lock, its settings and its checkpoint."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from selectivedp.accounting import Ledger
from selectivedp.accounting.guarantee import FILE_NAME
from selectivedp.errors import InputError
from selectivedp.files import StrPath, locked, require_unused
from selectivedp.models import model_ledger
from selectivedp.processes import Processes
from selectivedp.training.ledger_store import read_ledger
from selectivedp.versioned import read_json, write_json

FORMAT_VERSION = 1
UNFINISHED = "unfinished-run"


@dataclass(frozen=True)
class Claim:
    """A run's hold on its folder. `resumed` is the ledger of the try that it continues."""

    folder: Path | None
    canary_seed: int
    resumed: Ledger | None = None

    @property
    def checkpoint(self) -> Path | None:
        return self.folder and self.folder / UNFINISHED / "checkpoint.safetensors"


def is_finished(folder: Path) -> bool:
    """Whether a run has saved its model here and ended."""
    return (folder / FILE_NAME).exists() and not (folder / UNFINISHED).is_dir()


def check_output(output: StrPath) -> Path:
    """Refuse a folder that is neither unused nor an unfinished run's."""
    folder = Path(output).expanduser()
    if is_finished(folder):
        raise InputError(f"{folder} is already in use, by a finished run; choose another output")
    return folder if (folder / UNFINISHED).is_dir() else require_unused(folder)


@contextmanager
def claimed(
    folder: Path | None, settings: dict[str, Any], resume: bool, processes: Processes
) -> Iterator[Claim]:
    """Hold the folder for one run, whose checkpoint goes only if the block ends well.

    `settings` are what a resumed run must repeat. Nothing in them depends on the data's text.
    """
    seed = processes.gather(secrets.randbits(63))[0]
    if folder is None:
        if resume:
            raise InputError("resuming needs the output_dir of the run that was interrupted")
        yield Claim(None, seed)
        return
    unfinished = folder / UNFINISHED
    with ExitStack() as stack:
        if processes.leads:
            stack.enter_context(locked(unfinished, folder))  # or each run would count its own steps
            for draft in [*folder.glob(".*.tmp"), *unfinished.glob(".*.tmp")]:
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()  # left by a kill
        processes.gather(None)  # no process reads before the leader has the lock
        before = read_ledger(folder)
        claim = _continued(folder, before, settings, resume) or Claim(folder, seed)
        ledgers = processes.gather(claim.resumed and claim.resumed.entries)
        if len(set(ledgers)) > 1:
            raise InputError(f"to resume, every process must be able to read {folder}")
        if processes.leads and claim.resumed is None:
            steps = _steps(before)
            facts = {"settings": settings, "canary_seed": seed, "steps_before": steps}
            write_json(unfinished / "run.json", FORMAT_VERSION, facts)
        finished = False
        try:
            yield claim
            finished = True
        finally:
            untouched = claim.resumed is None and _steps(read_ledger(folder)) == _steps(before)
            if processes.leads and (finished or untouched):
                if os.name == "nt":  # it renames no folder that holds an open file
                    stack.close()
                # Renamed first: half a removal would look like a run that lost every step.
                done = unfinished.replace(folder / f".{UNFINISHED}.{secrets.token_hex(4)}.tmp")
                stack.close()
                shutil.rmtree(done)
                with suppress(OSError):
                    folder.rmdir()  # only if nothing was written


def fingerprint(model: Any) -> str:
    """Tells starting models apart by what a checkpoint does not hold: all but trainable values."""
    digest = hashlib.sha256(repr(model_ledger(model).entries).encode())
    for name, parameter in model.named_parameters():
        digest.update(f"{name} {tuple(parameter.shape)} {parameter.requires_grad}".encode())
        if not parameter.requires_grad:
            digest.update(parameter.flatten()[:256].to("cpu", torch.float32).numpy().tobytes())
    return digest.hexdigest()[:16]


def check_repeated(earlier: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """Refuse to resume with other settings than the first try's."""
    for name, value in settings.items():
        if earlier.get(name) != value:
            raise InputError(f"cannot resume: {name} was {earlier.get(name)}, and is now {value}")


def _continued(
    folder: Path, ledger: Ledger | None, settings: dict[str, Any], resume: bool
) -> Claim | None:
    """The interrupted run's claim; None if there is none, or it had reserved no step."""
    path = folder / UNFINISHED / "run.json"
    has_checkpoint = any(path.parent.glob("*.safetensors"))
    if has_checkpoint and not (ledger and path.exists()):
        raise InputError(f"cannot resume: {folder} has a checkpoint, but no ledger or settings")
    if not (ledger and path.exists()):
        return None
    saved = read_json(path, FORMAT_VERSION)
    try:
        earlier, seed, steps = dict(saved["settings"]), saved["canary_seed"], saved["steps_before"]
    except (KeyError, TypeError):
        raise InputError(f"{path} is damaged") from None
    if _steps(ledger) == steps:
        return None
    if not resume:
        raise InputError(
            f"{folder} holds an unfinished run; continue it with --resume "
            "(resume_from_checkpoint=True), or choose another output"
        )
    check_repeated(earlier, settings)
    return Claim(folder, seed, ledger)


def _steps(ledger: Ledger | None) -> int:
    return sum(entry.steps for entry in ledger.entries) if ledger else 0
