"""Telling the user of secrets that recur across units. Such counts are never saved."""

import random
import re
from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from selectivedp.detect import Detector, get_detector
from selectivedp.errors import DetectionError
from selectivedp.records import Unit
from selectivedp.training.detection import detect
from selectivedp.training.job import Job

_SURVEYED_UNITS = 10_000
_QUICK_DETECTORS = ("supplied", "digits", "fast")
_SEPARATORS = re.compile(r"[\W_]+")
_NO_SECRETS = "No secret is marked in the data, so the figures for detected secrets cover nothing."


def tell_of_secrets(job: Job, detected_units: Sequence[Unit], is_dry_run: bool = False) -> None:
    """Say how many secrets recur, or that there is none.

    A dry run detects only a sample, and DP-SGD nothing at all, so they make a survey for this.
    """
    if job.redacts and len(detected_units) == len(job.corpus.train):
        counts = _secret_counts(detected_units)
        if not len(counts) and not job.corpus.subset:
            job.notify(_NO_SECRETS)
        job.notify(_notice(counts))
    elif job.plan().epsilon.detected is not None:
        job.notify(_survey(job, is_dry_run))


def _survey(job: Job, is_dry_run: bool) -> str | None:
    units, named = job.corpus.train, job.options.data.detector
    places = random.Random(0).sample(range(len(units)), min(len(units), _SURVEYED_UNITS))
    surveyed = [units[index] for index in sorted(places)]
    is_quick = job.options.data.detector_spec in _QUICK_DETECTORS
    uses_own = is_quick or (named is not None and not is_dry_run)
    try:
        detector: Detector = job.detector if uses_own else get_detector("fast")
        counts = _secret_counts(detect(surveyed, detector, job.processes, job.progress))
    except (ImportError, DetectionError):  # no guarantee rests on this survey
        return "Secrets that recur across units could not be counted, since detection failed."
    return _notice(counts, f", by the detector {detector.name} on {len(surveyed):,} units")


def _secret_counts(units: Iterable[Unit]) -> np.ndarray:
    """In how many units each distinct secret stands, however it is spaced or capitalised."""
    hashes = array("q")
    for unit in units:
        values = (record.text[start:end] for record in unit for start, end, _ in record.spans)
        hashes.extend({hash(_SEPARATORS.sub("", value).casefold()) for value in values})
    return np.unique(hashes, return_counts=True)[1]


def _notice(counts: np.ndarray, extent: str = "") -> str | None:
    if not (repeated := int((counts > 1).sum())):
        return None
    return (
        f"{repeated:,} of {len(counts):,} distinct secrets occur in more than one unit (at most "
        f"{counts.max():,}){extent}. A secret in k units has only k-fold group privacy; a unit "
        "column keeps one person's records together."
    )
