"""Which column made the privacy units of some records, and which should have."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator

from selectivedp.errors import InputError
from selectivedp.records.names import listed
from selectivedp.records.record import Record, by_row


class RepeatedIds:
    """Finds the columns in which an id occurs in several rows, which may be one person's.

    It keeps hashes of the ids, in memory only.
    """

    def __init__(self) -> None:
        self._hashes: dict[str, array[int]] = defaultdict(lambda: array("q"))

    def add(self, ids: Iterable[tuple[str, str]]) -> None:
        """Count a row's (column, id) pairs."""
        for column, value in ids:
            self._hashes[column].append(hash(value))

    def refuse(self, advice: str) -> None:
        """Raise if any id repeats. The error names the columns, fewest distinct ids first."""
        distinct = {column: len(set(hashes)) for column, hashes in self._hashes.items()}
        repeated = [
            column for column, count in distinct.items() if count < len(self._hashes[column])
        ]
        if not repeated:
            return
        counts = [
            f"{listed([column])} ({distinct[column]:,} in {len(self._hashes[column]):,} rows)"
            for column in sorted(repeated, key=distinct.__getitem__)
        ]
        raise InputError(
            f"ids repeat in {' and '.join(counts)}, so one person's secrets may be in several "
            f"rows; {advice}"
        )


class UnitSurvey:
    """Watches a stream of records, to learn which column groups them into units, or should."""

    def __init__(self) -> None:
        self._columns: set[str | None] = set()
        self._ids = RepeatedIds()
        self._seen: set[int] = set()

    def watch(self, records: Iterable[Record]) -> Iterator[Record]:
        """Yield the records as they are."""
        for row in by_row(records):
            self._columns.add(column := row[0].unit_column())
            is_grouped_by_caller = row[0].unit is not None and row[0].column is None
            if column is None and not is_grouped_by_caller:
                self._ids.add(row[0].ids)
            elif row[0].posted:  # its conversation is its unit, unless a customer has several
                self._ids.add(pair for pair in row[0].ids[1:] if self._is_new(row[0].unit, pair))
            yield from row

    def _is_new(self, unit: str | None, pair: tuple[str, str]) -> bool:
        count = len(self._seen)
        self._seen.add(hash((unit, pair)))
        return len(self._seen) > count

    def column(self) -> str | None:
        """The one column from which every record has its unit, if there is one."""
        return next(iter(self._columns)) if len(self._columns) == 1 else None

    def require_choice(self) -> None:
        """Refuse records that seem to belong together, if nobody has said whether they do."""
        self._ids.refuse(
            "give --unit COLUMN to protect those rows together, or --unit none to protect each "
            "alone (in Python, unit_column)"
        )
