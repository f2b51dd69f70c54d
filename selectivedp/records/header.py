"""Finding a table's header, below any title."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from selectivedp.records.columns import Columns

MAX_TITLE_ROWS = 50


def find_header(rows: Iterable[tuple[int, list[str]]], columns: Columns) -> tuple[int, list[str]]:
    """The number and the cells of the row that names the text column; (0, []) if none does."""
    above: list[int] = []
    may_be_title: tuple[int, list[str]] = 0, []
    for number, cells in islice(rows, MAX_TITLE_ROWS + 1):
        names = names_of(cells)
        if columns.texts_among(names) and _is_title(above, filled(cells)):
            if filled(cells) > 1 or any(map(columns.is_text, names)):
                return number, cells
            may_be_title = number, cells  # "Conversations"
        is_excel_hint = number == 1 and "".join(cells).startswith("sep=")
        above.append(0 if is_excel_hint else filled(cells))
    return may_be_title


def names_of(cells: Sequence[str]) -> tuple[str, ...]:
    return tuple(cell.strip().strip('"') if cell[:1] == " " else cell for cell in cells)


def filled(cells: Sequence[Any]) -> int:
    """How many cells are not blank."""
    return sum(1 for cell in cells if cell is not None and str(cell).strip())


def _is_title(above: list[int], width: int) -> bool:
    """Whether rows with these numbers of cells are a title, and not data, above such a header."""
    widest = max(above, default=0)
    set_apart = not above or above[-1] == 0
    return widest <= max(width - 1, 1) if set_apart else widest <= 1 < width
