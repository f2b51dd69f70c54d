"""Resuming a run whose `run.json` is of version 1, when some defaults were others.

`model_choices` loads such a run's model as it was loaded then.
"""

from dataclasses import replace

from selectivedp.encoding import Encoder
from selectivedp.recipes import recipe_for
from selectivedp.training.job import Job
from selectivedp.training.run_folder import Claim


def as_begun(job: Job, claim: Claim) -> Job:
    """The job with the defaults that its first try had, so that it ends as that one planned."""
    if claim.format_version > 1:
        return job
    job = replace(job, facts=job.facts._replace(has_new_classes=False))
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
