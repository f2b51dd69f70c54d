"""The user's data, split into the units that are trained on and those that are not."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from selectivedp.detect import DetectorSpec, detect_units
from selectivedp.errors import InputError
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

    `subset` is text that the user screened, and `labelled` the sample that sets the miss rate.
    """

    train: list[Unit]
    unseen: list[Unit]
    subset: list[Unit]
    labelled: list[Record]


def load_corpus(train: Source, evaluation: Source | None, options: Options) -> Corpus:
    """Read and split the data. Nothing is detected yet."""
    records = load_records(
        train,
        text_column=options.text_column,
        unit_column=options.unit_column,
        secret_columns=options.secret_columns,
    )
    if options.spans is not None:
        records = attach_spans(records, options.spans)
    units, labelled = group_units(records), []
    if options.labelled_sample is not None:
        labelled = load_labelled(options.labelled_sample)
        units = _without(units, labelled)
    units, unseen = split_units(units, options.holdout, options.seed)
    unseen = load_units(evaluation, options) or unseen
    return Corpus(units, unseen, load_units(options.screened_dataset, options), labelled)


def load_units(source: Source | None, options: Options) -> list[Unit]:
    """A data set beside the training data, which need have none of its other columns."""
    if source is None:
        return []
    return group_units(load_records(source, text_column=options.text_column))


def detect(
    units: Sequence[Unit], detector: DetectorSpec, on_unit: Callable[[int, int], None]
) -> list[Unit]:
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
    """Leave out the units of a labelled sample, which sets the noise and so is unprotected."""
    texts = {record.text for record in labelled}
    kept = [unit for unit in units if not any(record.text in texts for record in unit)]
    if not kept:
        raise InputError("every unit is in the labelled sample, which is left out of training")
    return kept
