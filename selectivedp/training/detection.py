"""Marking a job's secrets, and what follows from them: misses, and secrets that recur."""

import random
import re
from array import array
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from selectivedp.accounting import DetectorScore, MissRate
from selectivedp.detect import DetectorSpec, detect_units, measure_detector
from selectivedp.processes import Processes
from selectivedp.progress import Progress
from selectivedp.records import Unit
from selectivedp.records.columns import label_of
from selectivedp.training.job import Job
from selectivedp.views.shared_work import transformed

_SURVEYED_UNITS = 10_000
_NO_SECRETS = "No secret is marked in the data, so the figures for detected secrets cover nothing."
_SEPARATORS = re.compile(r"[\W_]+")


class Misses(NamedTuple):
    """What is known of the secrets that the detector misses."""

    score: DetectorScore | None = None
    rate: MissRate | None = None


def detect(
    units: Sequence[Unit], detector: DetectorSpec, processes: Processes, progress: Progress
) -> Sequence[Unit]:
    """The units with the detector's spans added."""
    with progress("Detecting secrets") as show:
        return transformed(units, lambda block, _: detect_units(block, detector), processes, show)


def detected(job: Job, units: Sequence[Unit]) -> Sequence[Unit]:
    """The units with their secrets marked, if any phase needs that."""
    return detect(units, job.detector, job.processes, job.progress) if job.redacts else units


def misses_of(job: Job, detected_units: Sequence[Unit]) -> Misses:
    """As measured on the labelled sample, or as the user stated them."""
    stated = job.options.privacy.miss_rate
    if job.redacts and job.corpus.labelled:
        score = measure_detector(job.corpus.labelled, job.detector)
        return Misses(score, MissRate.measured(score, detected_units))
    if job.redacts and stated:
        return Misses(None, MissRate.stated(stated, detected_units))
    return Misses()


def brings_spans(job: Job) -> bool:
    """Whether the guarantee rests on spans that came with the data, other than secret columns'."""
    if not job.redacts:  # then even that there are spans is protected
        return False
    declared = set(map(label_of, job.columns.secrets))
    spans = (span for record in chain.from_iterable(job.corpus.train) for span in record.spans)
    return job.options.data.spans is not None or any(s.label not in declared for s in spans)


def tell_of_secrets(job: Job, detected_units: Sequence[Unit]) -> None:
    """Say if there is no secret, or how many recur. That depends on their values, so is not saved.

    If not all the units have been through the detector, the quick one surveys them instead.
    """
    units = job.corpus.train
    if job.redacts and len(detected_units) == len(units):
        counts = _secret_counts(detected_units)
        if not len(counts) and not job.corpus.subset:
            job.notify(_NO_SECRETS)
        job.notify(_repeats_notice(counts, "."))
    elif job.plan().epsilon.detected is not None:
        places = random.Random(0).sample(range(len(units)), min(len(units), _SURVEYED_UNITS))
        surveyed = [units[index] for index in sorted(places)]
        spec = job.options.data.detector_spec
        quick = spec if spec in ("supplied", "digits") else "fast"
        counts = _secret_counts(detect(surveyed, quick, job.processes, job.progress))
        extent = f", by the detector {quick} on {len(surveyed):,} units."
        job.notify(_repeats_notice(counts, extent))


def _secret_counts(units: Iterable[Unit]) -> np.ndarray:
    """In how many units each distinct secret stands, however it is spaced or capitalised."""
    hashes = array("q")
    for unit in units:
        values = (record.text[start:end] for record in unit for start, end, _ in record.spans)
        hashes.extend({hash(_SEPARATORS.sub("", value).casefold()) for value in values})
    return np.unique(hashes, return_counts=True)[1]


def _repeats_notice(counts: np.ndarray, ending: str) -> str | None:
    if not (repeated := int((counts > 1).sum())):
        return None
    return (
        f"{repeated:,} of {len(counts):,} distinct secrets occur in more than one unit (at most "
        f"{counts.max():,}){ending} A secret in k units has only k-fold group privacy; a unit "
        "column keeps one person's records together."
    )
