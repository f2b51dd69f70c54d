"""Reading files and datasets into records and privacy units."""

from selectivedp.records.record import Record, Turn, Unit, group_units, unit_indices

__all__ = ["Record", "Turn", "Unit", "group_units", "unit_indices"]
