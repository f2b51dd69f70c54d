"""The user's data, split into the units that are trained on and those that are not."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from selectivedp.detect import DetectorSpec, detect_units
from selectivedp.errors import InputError
from selectivedp.progress import Update
from selectivedp.records import (
    Record,
    Source,
    Unit,
    attach_spans,
    group_units,
    load_labelled,
    load_records,
    split_units,
)
from selectivedp.training.options import Options


@dataclass(frozen=True)
class Corpus:
    """`unseen` is the evaluation data or, without any, the held-out units.

    `subset` is text that the user screened, `labelled` the sample that sets the miss rate, and
    `left_out` how many units that took from training. `sources` has the records as they were read.
    """

    train: list[Unit]
    unseen: list[Unit]
    subset: list[Unit]
    labelled: list[Record]
    left_out: int
    sources: dict[str, list[Record]]


def load_corpus(train: Source, evaluation: Source | None, options: Options) -> Corpus:
    """Read and split the data. Nothing is detected yet."""
    if evaluation is not None and options.holdout:
        raise InputError("give either evaluation data or a share to hold out, not both")
    text, unit = options.text_column, options.unit_column
    read = partial(
        load_records, text_column=text, unit_column=unit, secret_columns=options.secret_columns
    )
    records, subset, unseen, labelled = read(train), [], [], []
    if options.spans is not None:
        records = attach_spans(records, options.spans)
    if options.screened_dataset is not None:
        subset = read(options.screened_dataset)
    if evaluation is not None:
        unseen = load_records(evaluation, text_column=text)
    if options.labelled_sample is not None:
        labelled = load_labelled(options.labelled_sample, text_column=text, unit_column=unit)
    units = group_units(records)
    kept = _without(units, labelled)
    trained, held_out = split_units(kept, options.holdout, options.seed)
    return Corpus(
        train=trained,
        unseen=held_out or group_units(unseen),
        subset=group_units(subset),
        labelled=labelled,
        left_out=len(units) - len(kept),
        sources={"training data": records, "evaluation data": unseen, "screened data": subset},
    )


def detect(units: Sequence[Unit], detector: DetectorSpec, on_unit: Update) -> list[Unit]:
    """The units with the detector's spans added."""
    marked: list[Unit] = []
    for unit in detect_units(units, detector):
        marked.append(unit)
        on_unit(len(marked), len(units))
    return marked


def repeats_notice(units: Sequence[Unit]) -> str | None:
    """How many secrets recur across units. It depends on their values: for the console only."""
    counts = Counter(
        value
        for unit in units
        for value in {record.text[start:end] for record in unit for start, end, _ in record.spans}
    )
    repeated = [count for count in counts.values() if count > 1]
    if not repeated:
        return None
    return (
        f"{len(repeated):,} of {len(counts):,} distinct secrets occur in more than one unit (at "
        f"most {max(repeated):,}). A secret in k units has only k-fold group privacy; a unit "
        "column keeps one person's records together."
    )


def _without(units: list[Unit], labelled: list[Record]) -> list[Unit]:
    """Leave out the units of a labelled sample, which sets the noise and so is unprotected.

    A shared line with no secret, such as "Thanks!", does not make a unit part of the sample.
    """
    texts = {record.text for record in labelled}
    secret = {record.text for record in labelled if record.spans}
    kept = [
        unit
        for unit in units
        if not (all(r.text in texts for r in unit) or any(r.text in secret for r in unit))
    ]
    if not kept:
        raise InputError("every unit is in the labelled sample, which is left out of training")
    return kept
