"""CSV and TSV files, as spreadsheets and scripts save them."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from selectivedp.errors import InputError
from selectivedp.records.columns import Columns
from selectivedp.records.header import filled, find_header, names_of
from selectivedp.records.rows import Row
from selectivedp.records.text_files import MAX_LINE_CHARACTERS, format_of, read_lines

NO_DELIMITER = "\x1f"  # in a table of one column, a comma is part of the text
_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;|", ".txt": "\t"}


@dataclass(frozen=True)
class DelimitedFile:
    """A table, and how it is written."""

    path: Path
    delimiter: str
    quoted: bool = True
    padded: bool = False  # a space follows each delimiter
    header: tuple[str, ...] = ()
    header_line: int = 0
    text_cells: int = 0  # a shorter row has no cell for one of its texts

    @classmethod
    def open(cls, path: Path, columns: Columns) -> "DelimitedFile":
        """Find the header: the delimiter is the one that makes the text column appear."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        delimiters = _DELIMITERS[format_of(path)]
        tables = (cls(path, delimiter)._with_header(columns) for delimiter in delimiters)
        table = max(tables, key=lambda table: len(table.header))
        if not table.header:
            raise InputError(
                f"{path}: expected one header row with {columns.wanted_text()}; "
                "only a title may stand above it"
            )
        if table.delimiter == "\t" and table._is_unquoted():
            return replace(table, quoted=False)
        return table

    def rows(self) -> Iterator[Row]:
        width = len(self.header)
        for line, cells in self._body():
            place = f"{self.path}, line {line}"
            if filled(cells[width:]) or len(cells) < self.text_cells:
                raise InputError(
                    f"{place}: {len(cells)} cells under a header of {width}; "
                    "put quotes around cells that hold the delimiter or a line break"
                )
            yield Row(place, self.header, cells[:width] + [""] * (width - len(cells)))

    def line(self, cells: list[str]) -> str:
        """A row as this file would hold it, without a line ending."""
        if not self.quoted:
            return self.delimiter.join(cells)
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=self.delimiter).writerow(cells)
        return buffer.getvalue().removesuffix("\r\n")

    def _parse(self, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Each row's cells, with the line where it starts."""
        reader = csv.reader(
            read_lines(self.path),
            delimiter=NO_DELIMITER if len(self.header) == 1 else self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.padded,
            strict=strict,
        )
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error:
            raise InputError(
                f"{self.path}, line {line}: a quoted cell is not closed, or has an undoubled quote"
            ) from None

    def _body(self) -> Iterator[tuple[int, list[str]]]:
        """The rows below the header. Empty ones are spacing, but a lone "" is an empty text."""
        for line, cells in self._parse():
            if line > self.header_line and (filled(cells) or cells == [""]):
                yield line, cells

    def _with_header(self, columns: Columns) -> "DelimitedFile":
        """The table with the header that it has under this delimiter, if any."""
        line, cells = find_header(self._parse(strict=False), columns)
        if not cells:
            return self
        names = names_of(cells)
        texts = columns.texts_among(names)
        if not columns.more_texts and columns.is_text(names[texts[0]]):
            texts = texts[:1]  # of `text` and `messages`
        second = [at for at, name in enumerate(names) if columns.is_second_text(name)]
        padded = len(cells) > 1 and cells[0][:1] != " "
        return replace(
            self,
            padded=padded and all(cell[:1] == " " for cell in cells[1:]),
            header=names,
            header_line=line,
            text_cells=max([*texts, *second]) + 1,
        )

    def _is_unquoted(self) -> bool:
        """Many TSV files have no quoting: there, a quote would swallow the rows after it."""
        unquoted = replace(self, quoted=False)
        if not any(cell.startswith('"') for _, cells in unquoted._parse() for cell in cells):
            return True
        widths = [len(cells) for _, cells in unquoted._body()]
        a_row_per_line = all(width == len(self.header) for width in widths)
        with suppress(InputError):
            swallows_rows = sum(1 for _ in self._body()) < len(widths)
            return a_row_per_line and swallows_rows and len(self.header) > 1
        return a_row_per_line
