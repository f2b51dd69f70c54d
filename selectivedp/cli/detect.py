"""`selectivedp detect` and `selectivedp redact`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from selectivedp.cli.app import app
from selectivedp.cli.options import (
    DataFile,
    DetectorName,
    SecretColumns,
    TextColumn,
    UnitColumn,
    split_names,
)
from selectivedp.errors import InputError
from selectivedp.progress import progress_bar

NewFile = Annotated[Path, typer.Option("--out", metavar="FILE", help="A new file to write.")]


@app.command()
def detect(
    file: DataFile,
    out: NewFile,
    detector: DetectorName = None,
    text_column: TextColumn = None,
    unit: UnitColumn = None,
    secret_columns: SecretColumns = "",
) -> None:
    """Find the secrets in a file, and write a line of spans for each record.

    If it is interrupted, run the same command again to continue.
    """
    from selectivedp.detect.files import detect_file

    with progress_bar("Detecting") as update:
        detect_file(
            file,
            out,
            detector or "default",
            text_column=text_column,
            unit_column=unit,
            secret_columns=split_names(secret_columns),
            on_progress=update,
        )
    print(f"Wrote {out}. Reuse it with --spans.")


@app.command()
def redact(
    file: DataFile,
    out: NewFile,
    detector: DetectorName = None,
    replacement: Annotated[
        Literal["masks", "fakes"], typer.Option("--with", help="What replaces a secret.")
    ] = "masks",
    spans: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Output of `detect`, to skip detection.")
    ] = None,
    text_column: TextColumn = None,
    unit: UnitColumn = None,
    secret_columns: SecretColumns = "",
    seed: Annotated[int, typer.Option(help="Seed of the fakes.")] = 0,
) -> None:
    """Copy a file with its secrets replaced, in the same format.

    If it is interrupted, run the same command again to continue.
    """
    from selectivedp.records.names import listed
    from selectivedp.redact import Fakes, Masks
    from selectivedp.redact.files import redact_file

    if spans and detector:
        raise InputError("--spans takes the place of --detector; give only one of them")
    with progress_bar("Redacting") as update:
        summary = redact_file(
            file,
            out,
            detector or "default",
            replacer=Fakes() if replacement == "fakes" else Masks(),
            spans=spans,
            seed=seed,
            text_column=text_column,
            unit_column=unit,
            secret_columns=split_names(secret_columns),
            on_progress=update,
        )
    print(f"Wrote {out}: {summary.secrets:,} secrets replaced in {summary.records:,} records.")
    if summary.copied:
        print(f"Copied without being examined: {listed(sorted(summary.copied))}.")
    if summary.blanked:
        print(f"Blanked in chat messages: {listed(sorted(summary.blanked))}.")
