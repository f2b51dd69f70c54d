"""Reading files and datasets into records and privacy units."""

from selectivedp.records.columns import Columns
from selectivedp.records.content import add_spans
from selectivedp.records.load import Source, load_labelled, load_records, read_records
from selectivedp.records.record import Record, Turn, Unit, group_units, unit_indices
from selectivedp.records.spans_file import attach_spans, spans_detector
from selectivedp.records.split import split_units
from selectivedp.records.store import Computed, stored

__all__ = [
    "Columns",
    "Computed",
    "Record",
    "Source",
    "Turn",
    "Unit",
    "add_spans",
    "attach_spans",
    "group_units",
    "load_labelled",
    "load_records",
    "read_records",
    "spans_detector",
    "split_units",
    "stored",
    "unit_indices",
]
