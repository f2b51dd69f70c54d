"""Reading an audit's files, and marking their secrets, as the training run did.

With other columns or another detector an audit attacks other secrets, and can miss a leak. So a
setting comes from the user or from the run, and one that cannot be repeated is refused.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from selectivedp.accounting import Guarantee, RunColumns
from selectivedp.detect import is_built_in
from selectivedp.errors import InputError
from selectivedp.records import Columns, Record, as_chats, read_records
from selectivedp.records.columns import NO_UNIT


@dataclass(frozen=True)
class Overrides:
    """What the user gave in place of the run's settings. None leaves a setting to the run."""

    text: str | None = None
    target: str | None = None
    unit: str | None = None
    secrets: tuple[str, ...] | None = None
    detector: str | None = None


class RunSettings:
    """The `columns` and `detector` for auditing a run, with `notes` on any that were assumed.

    `run` is None for a model that came without a privacy.json.
    """

    def __init__(self, run: Guarantee | None, given: Overrides) -> None:
        self._run, self._given = run, given
        self.notes: list[str] = []
        recorded = (run.columns if run else None) or RunColumns()
        self.columns = Columns(
            text=given.text or recorded.text,
            target=given.target or recorded.target,
            unit=(run.unit_column or NO_UNIT) if run and given.unit is None else given.unit,
            secrets=recorded.secrets if given.secrets is None else given.secrets,
            continues_chat=True,
        )
        if run and run.columns is None and given.secrets is None:
            self.notes.append(
                "This privacy.json does not record the columns that training read, so they are "
                "unknown. If it had --secret-columns, --text-column or --target-column, give them."
            )
        self.detector = given.detector or self._detector_of_the_run()

    def read(self, file: Path) -> list[Record]:
        """The file's records. It is refused if it lacks a column or the spans that the run had."""
        try:
            records = list(read_records(file, self.columns))
        except InputError as error:
            if "column" in str(error) and (inherited := self._inherited()):
                raise InputError(f"{error}; training read {inherited}") from None
            raise
        if self._given.detector is None and self._lacks_spans(file, records):
            raise InputError(
                f"training was given the secrets' spans, and {file} has none; "
                "add them, or name what marks secrets with --detector"
            )
        is_of_first_release = self._run and self._run.columns is None  # which joined no rows
        return records if is_of_first_release else as_chats(records)

    def _detector_of_the_run(self) -> str:
        name = (self._run.audit_detector or self._run.detector) if self._run else "none"
        if name == "none":
            self.notes.append(
                'No detector is on record for this model, so "default" said what is secret.'
            )
            return "default"
        if not is_built_in(name):  # any other name could read files or run code
            raise InputError(
                f"training used the detector {name!r}, which cannot be rebuilt from "
                "privacy.json; give it with --detector"
            )
        return name

    def _lacks_spans(self, file: Path, records: list[Record]) -> bool:
        if self._run and self._run.supplied_spans:
            without_secret_columns = read_records(file, replace(self.columns, secrets=()))
            return not any(record.spans for record in without_secret_columns)
        return self.detector == "supplied" and not any(record.spans for record in records)

    def _inherited(self) -> str:
        """The columns that came from the run, and how to do without each."""
        given, columns, parts = self._given, self.columns, []
        if columns.text and given.text is None:
            parts.append(f"the text in {columns.text!r} (change it with --text-column)")
        if columns.target and given.target is None:
            parts.append(f"the target in {columns.target!r} (change it with --target-column)")
        if columns.unit and given.unit is None:
            parts.append(f"units in {columns.unit!r} (change it with --unit COLUMN or --unit none)")
        if columns.secrets and given.secrets is None:
            names = ", ".join(map(repr, columns.secrets))
            parts.append(f"secrets in {names} (change it with --secret-columns; '' for none)")
        return " and ".join(parts)
