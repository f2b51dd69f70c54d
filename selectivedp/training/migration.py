"""Resuming a run whose `run.json` is of version 1, when some defaults were others."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from selectivedp.encoding import Encoder
from selectivedp.options import Options
from selectivedp.recipes import recipe_for
from selectivedp.training.run_folder import Claim, unfinished_version
from selectivedp.training.tasks import is_recurrent_source

if TYPE_CHECKING:
    from selectivedp.training.job import Job


def options_as_begun(options: Options, model: Any) -> Options:
    """The options that give the starting model of such a run: all in float32, with no new LoRA."""
    is_by_name = isinstance(model, str | os.PathLike) and not is_recurrent_source(model)
    if not is_by_name or unfinished_version(options.runtime.output_dir) != 1:
        return options
    return options.changed(dtype="float32", full_finetuning=not options.model.adds_adapter)


def as_begun(job: "Job", claim: Claim) -> "Job":
    """The job with the defaults that its first try had, so that it ends as that one planned."""
    if claim.format_version > 1:
        return job
    privacy = job.options.privacy
    has_first_phase = "first_phase" in recipe_for(privacy).honours
    if has_first_phase and privacy.first_phase is None and privacy.missed_target is None:
        job = replace(job, options=job.options.changed(first_phase="screened"))
    data = job.options.data
    if isinstance(job.encoder, Encoder) and not (data.task or data.target_column):
        job = replace(
            job, encoder=job.encoder.scoring(None), facts=job.facts._replace(task="causal")
        )
    return replace(job, corpus=job.corpus.as_rows or job.corpus)
