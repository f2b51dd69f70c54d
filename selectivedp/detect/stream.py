"""Running a detector over a data set, a batch of units at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from selectivedp.detect.registry import DetectorSpec, get_policy
from selectivedp.records.record import Record, Unit, unit_indices

BATCH_CHARACTERS = 100_000
BATCH_RECORDS = 2_000


def detect_units(units: Iterable[Unit], detector: DetectorSpec) -> Iterator[list[Record]]:
    """Yield each unit, in order, with what the detector finds added to its records' own spans."""
    policy = get_policy(detector)
    return (unit for batch in _batches(units) for unit in policy.mark(batch))


def detect_records(
    records: Sequence[Record],
    detector: DetectorSpec,
    on_progress: Callable[[int], object] | None = None,
) -> list[Record]:
    """The records, in input order, with spans added. `on_progress` gets the number done."""
    groups = unit_indices(records)
    units = ([records[index] for index in indices] for indices in groups)
    marked, done = list(records), 0
    for indices, unit in zip(groups, detect_units(units, detector), strict=True):
        for index, record in zip(indices, unit, strict=True):
            marked[index] = record
        done += len(unit)
        if on_progress:
            on_progress(done)
    return marked


def _batches(units: Iterable[Unit]) -> Iterator[list[Unit]]:
    batch: list[Unit] = []
    characters = records = 0
    for unit in units:
        batch.append(unit)
        characters += sum(len(record.text) for record in unit)
        records += len(unit)
        if characters >= BATCH_CHARACTERS or records >= BATCH_RECORDS:
            yield batch
            batch, characters, records = [], 0, 0
    if batch:
        yield batch
