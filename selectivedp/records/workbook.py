"""Excel workbooks."""

import functools
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from selectivedp.errors import InputError
from selectivedp.records.columns import Columns
from selectivedp.records.header import filled, find_header
from selectivedp.records.rows import Row
from selectivedp.records.text_files import open_bytes

_Cells = Iterator[tuple[int, list[Any]]]  # each row's number and cells


@dataclass(frozen=True)
class Workbook:
    """The rows of every sheet whose header has the text column. A formula gives its last value."""

    path: Path
    columns: Columns

    def rows(self) -> Iterator[Row]:
        return (row for sheet in self.sheets() for row in sheet)

    def sheets(self) -> Iterator[Iterator[Row]]:
        """The rows of each such sheet, to be read before the next sheet is asked for."""
        has_table = False
        with open_bytes(self.path) as file, closing(self._load(file)) as book:
            for number, sheet in enumerate(book.worksheets, 1):
                header_row, header = self._header(sheet)
                if header:
                    has_table = True
                    cells = islice(self._cells(sheet, checks_formulas=True), header_row, None)
                    yield self._body(cells, tuple(header), f"{self.path}, sheet {number}")
        if not has_table:
            raise InputError(
                f"{self.path}: expected a sheet whose header has {self.columns.wanted_text()}; "
                "only a title may stand above it"
            )

    def _load(self, file: Any, data_only: bool = True) -> Any:
        import openpyxl

        try:
            with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
                return openpyxl.load_workbook(file, read_only=True, data_only=data_only)
        except Exception:  # it passes on whatever zipfile or the XML parser raises
            raise self._unreadable() from None

    def _cells(self, sheet: Any, checks_formulas: bool = False) -> _Cells:
        from openpyxl.cell.read_only import EMPTY_CELL
        from openpyxl.utils.escape import unescape

        formulas = functools.cache(lambda: self._formulas(sheet.title))
        for number, row in enumerate(self._rows(sheet), 1):
            for cell in row if checks_formulas else ():
                # A formula whose value is an empty text has the type "str".
                is_unset = cell is not EMPTY_CELL and cell.value is None and cell.data_type == "n"
                if is_unset and cell.coordinate in formulas():
                    raise InputError(
                        f"{self.path}, cell {cell.coordinate}: a formula has no saved value; open "
                        "the file in a spreadsheet program and save it"
                    )
            values = (cell.value for cell in row)
            yield number, [unescape(each) if isinstance(each, str) else each for each in values]

    def _formulas(self, title: str) -> set[str]:
        with open_bytes(self.path) as file, closing(self._load(file, data_only=False)) as book:
            cells = (cell for row in self._rows(book[title]) for cell in row)
            return {cell.coordinate for cell in cells if cell.data_type == "f"}

    def _rows(self, sheet: Any) -> Iterator[Any]:
        sheet.reset_dimensions()  # some programs state a size that would cut rows off
        try:
            yield from sheet.iter_rows()
        except Exception:
            raise self._unreadable() from None

    def _header(self, sheet: Any) -> tuple[int, list[str]]:
        rows = self._cells(sheet)
        as_text = ((n, ["" if cell is None else str(cell) for cell in row]) for n, row in rows)
        return find_header(as_text, self.columns)

    def _body(self, cells: _Cells, header: tuple[str, ...], sheet: str) -> Iterator[Row]:
        texts = self.columns.texts_among(header)
        for number, row in cells:
            place = f"{sheet}, row {number}"
            if filled(row[len(header) :]):
                raise InputError(f"{place}: a cell stands beyond the header; name its column")
            if filled(row):
                row = [*row, *[None] * len(header)][: len(header)]
                for at in texts:  # Excel stores a message such as "4471" as a number
                    row[at] = None if row[at] is None else str(row[at])
                yield Row(place, header, row)

    def _unreadable(self) -> InputError:
        return InputError(f"{self.path}: not a readable .xlsx file; is it damaged, or encrypted?")
