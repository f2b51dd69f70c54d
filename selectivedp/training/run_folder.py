"""The output folder while a run is unfinished: its lock, its settings and its checkpoint."""

import hashlib
import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from selectivedp.accounting import Ledger
from selectivedp.accounting.ledger import check_format
from selectivedp.errors import InputError
from selectivedp.files import require_unused, write_text
from selectivedp.processes import Processes
from selectivedp.training.ledger_store import model_ledger, read_ledger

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
    return (folder / "privacy.json").exists() and not (folder / UNFINISHED).is_dir()


def check_output(folder: Path) -> Path:
    """Refuse a folder that is neither unused nor an unfinished run's."""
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
            stack.enter_context(_locked(unfinished))
        processes.gather(None)  # no process reads before the leader has the lock
        before = read_ledger(folder)
        claim = _continued(folder, before, settings, resume) or Claim(folder, seed)
        ledgers = processes.gather(claim.resumed and claim.resumed.entries)
        if len(set(ledgers)) > 1:
            raise InputError(f"to resume, every process must be able to read {folder}")
        if processes.leads and claim.resumed is None:
            steps = _steps(before)
            facts = {"settings": settings, "canary_seed": seed, "steps_before": steps}
            text = json.dumps({"format_version": FORMAT_VERSION, **facts}, indent=2)
            write_text(unfinished / "run.json", text + "\n")
        finished = False
        try:
            yield claim
            finished = True
        finally:
            untouched = claim.resumed is None and _steps(read_ledger(folder)) == _steps(before)
            if processes.leads and (finished or untouched):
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


@contextmanager
def _locked(unfinished: Path) -> Iterator[None]:
    """Two runs on one ledger would each count only their own steps."""
    unfinished.mkdir(parents=True, exist_ok=True)
    lock = FileLock(unfinished / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing to {unfinished.parent}") from None
    try:
        for draft in [*unfinished.parent.glob(".*.tmp"), *unfinished.glob(".*.tmp")]:
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink()  # left by a kill
        yield
    finally:
        lock.release()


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
    try:
        saved = json.loads(path.read_bytes())
        check_format(saved, FORMAT_VERSION, str(path))
        earlier, seed, steps = dict(saved["settings"]), saved["canary_seed"], saved["steps_before"]
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise InputError(f"{path} is damaged") from None
    if _steps(ledger) == steps:
        return None
    if not resume:
        raise InputError(
            f"{folder} holds an unfinished run; continue it with --resume "
            "(resume_from_checkpoint=True), or choose another output"
        )
    for name, value in settings.items():
        if earlier.get(name) != value:
            raise InputError(f"cannot resume: {name} was {earlier.get(name)}, and is now {value}")
    return Claim(folder, seed, ledger)


def _steps(ledger: Ledger | None) -> int:
    return sum(entry.steps for entry in ledger.entries) if ledger else 0
