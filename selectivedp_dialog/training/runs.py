"""Running the core's trainer for each part, and going on after an interruption."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from selectivedp import InputError, JFTTrainer, PrivacyReport, TrainResult
from selectivedp.files import StrPath, require_unused
from selectivedp.options import Options
from selectivedp.records import Record
from selectivedp.training import check_repeated, is_finished
from selectivedp.versioned import read_json, write_json

_UNFINISHED, _SETTINGS, _FORMAT_VERSION = "unfinished-bot", "run.json", 1
_NOT_FOR_BOTS = {"task", "spans", "spent", "screened_dataset", "labelled_sample", "miss_rate"}
_NOT_FOR_BOTS |= {"eval_dataset", "secret_columns"}
_NOT_FOR_BOTS |= {f"{name}_column" for name in ("text", "unit", "label", "pair", "target")}


def refuse_unfit(options: Mapping[str, Any]) -> None:
    """Refuse the trainer's options that a bot could not apply to all that it learns."""
    if unfit := options.keys() & _NOT_FOR_BOTS:
        raise InputError(f"{min(unfit)} does not apply to a bot")


def check_part_options(options: Mapping[str, Any]) -> None:
    """For a part that a bot learns later, with the bot's own detector and split."""
    refuse_unfit(options)
    if "detector" in options:
        raise InputError("a part uses its bot's detector; give the detector to Chatbot")
    if unfit := options.keys() & {"holdout", "audit", "output_dir"}:
        raise InputError(f"{min(unfit)} does not apply to one part of a bot")
    Options.of({name: value for name, value in options.items() if name != "tokenizer"})


def work_folder(output: StrPath, resume: bool) -> Path:
    """Where the parts' checkpoints and ledgers stay until the bot is whole."""
    folder = Path(output).expanduser()
    work = folder / _UNFINISHED
    if not any(path.name != _SETTINGS for path in work.glob("*")):
        shutil.rmtree(work, ignore_errors=True)  # a try that ended before its first step
        require_unused(folder)
    elif not resume:
        raise InputError(
            f"{folder} holds an unfinished bot; continue it with --resume (resume=True), "
            "or choose another output"
        )
    return work


def keep_settings(work: Path, settings: dict[str, Any]) -> None:
    """Finished parts are reused as they are, so a resumed run must repeat the first try's."""
    path = work / _SETTINGS
    if not work.exists():
        write_json(path, _FORMAT_VERSION, settings)
    check_repeated(read_json(path, _FORMAT_VERSION), settings)


def fit(
    model: Any, records: Sequence[Record], folder: Path | None = None, **options: Any
) -> TrainResult:
    """Train, or go on from what an interrupted try left in `folder`.

    If that try finished this part, the result's `model` is the folder.
    """
    if folder and is_finished(folder):
        return TrainResult(folder, None, PrivacyReport.load(folder), {})
    trainer = JFTTrainer(model, records, output_dir=folder, **options)
    return trainer.train(resume_from_checkpoint=folder is not None)


def on_screened(records: Sequence[Record]) -> dict[str, Any]:
    """The options for steps without noise on records that are the screened view already."""
    return {
        "method": "redacted",
        "first_phase": "subset",
        "screened_dataset": records,
        "replacement": "fakes",
    }


def has_plain_phase(options: Mapping[str, Any]) -> bool:
    """Whether the first phase has no noise under these options."""
    noised = options.get("method") == "dpsgd" or options.get("first_phase") == "light-noise"
    return not (noised or options.get("missed_epsilon"))


def first_phase(options: Mapping[str, Any], **settings: float) -> dict[str, Any]:
    """`settings` as options for the first phase alone, if that has no noise."""
    two = options.get("method", "jft") == "jft"
    chosen = settings.items() if has_plain_phase(options) else ()
    return {name: (value, None) if two else value for name, value in chosen}
