"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DataFile = Annotated[
    Path, typer.Argument(metavar="FILE", help="A .txt, .jsonl, .json, .csv, .tsv or .parquet file.")
]
TextColumn = Annotated[
    str | None,
    typer.Option("--text-column", metavar="COLUMN", help="Column of text or of chat messages."),
]
UnitColumn = Annotated[
    str | None,
    typer.Option("--unit", metavar="COLUMN", help="Records that share it are one privacy unit."),
]
SecretColumns = Annotated[
    str,
    typer.Option(
        "--secret-columns", metavar="A,B", help="Columns whose values are secret in the text too."
    ),
]
DetectorName = Annotated[
    str | None,
    typer.Option("--detector", metavar="NAME", help="What marks secrets. [default: default]"),
]


def split_names(names: str) -> list[str]:
    """The names in a comma-separated option."""
    return [name.strip() for name in names.split(",") if name.strip()]
