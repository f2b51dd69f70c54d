"""Reading files and datasets into records and privacy units."""

from selectivedp.records.columns import Columns
from selectivedp.records.content import add_spans, join_turns, shift_spans, split_turns, with_tags
from selectivedp.records.conversations import as_chats
from selectivedp.records.declared import Declared
from selectivedp.records.load import Source, load_labelled, load_records, read_records
from selectivedp.records.record import Record, Unit, group_units, unit_indices
from selectivedp.records.spans_file import attach_spans, spans_detector
from selectivedp.records.split import split_units
from selectivedp.records.store import Computed, stored
from selectivedp.records.table import Cells, read_table
from selectivedp.records.text_files import read_lines
from selectivedp.records.turns import Turn
from selectivedp.records.units import RepeatedIds, UnitSurvey

__all__ = [
    "Cells",
    "Columns",
    "Computed",
    "Declared",
    "Record",
    "RepeatedIds",
    "Source",
    "Turn",
    "Unit",
    "UnitSurvey",
    "add_spans",
    "as_chats",
    "attach_spans",
    "group_units",
    "join_turns",
    "load_labelled",
    "load_records",
    "read_lines",
    "read_records",
    "read_table",
    "shift_spans",
    "spans_detector",
    "split_turns",
    "split_units",
    "stored",
    "unit_indices",
    "with_tags",
]
