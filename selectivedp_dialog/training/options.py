"""The core's options, as a bot's parts use them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from selectivedp import InputError
from selectivedp.options import Options
from selectivedp.records import Record
from selectivedp.training import Job

# A bot could not apply these to all that it learns.
_NOT_FOR_BOTS = {
    *("task", "text_column", "label_column", "pair_column", "target_column"),
    *("eval_dataset", "screened_dataset", "labelled_sample", "spans", "miss_rate", "spent"),
}
# A part that is learned later follows its bot's training in these.
_NOT_FOR_PARTS = {"holdout", "audit", "unit_column", "secret_columns"}


def bot_options(given: Mapping[str, Any]) -> Options:
    """The user's options for a whole bot."""
    _refuse(given, _NOT_FOR_BOTS, "a bot")
    return Options.of(given)


def part_options(usual: Mapping[str, Any], given: Mapping[str, Any]) -> Options:
    """The user's options, over the `usual` ones, for a part that a bot learns later."""
    _refuse(given, _NOT_FOR_BOTS, "a bot")
    _refuse(given, _NOT_FOR_PARTS, "one part of a bot")
    if "detector" in given:
        raise InputError("a part uses its bot's detector; give the detector to Chatbot")
    return Options.of({**usual, **given})


def with_noise_free_schedule(job: Job, **usual: float) -> Job:
    """The job with these settings for its phases without noise, unless the user gave others."""
    phases = job.plan().phases
    if all(phase.noised for phase in phases):
        return job
    changes = {
        name: [None if phase.noised else value for phase in phases]
        for name, value in usual.items()
        if getattr(job.options.schedule, name) is None
    }
    return replace(job, options=job.options.changed(**changes))


def on_screened(records: Sequence[Record]) -> dict[str, Any]:
    """The options for steps without noise on records that are the screened view already."""
    return {
        "method": "redacted",
        "first_phase": "subset",
        "screened_dataset": records,
        "replacement": "fakes",
    }


def _refuse(given: Mapping[str, Any], names: set[str], subject: str) -> None:
    if unfit := given.keys() & names:
        raise InputError(f"{min(unfit)} does not apply to {subject}")
