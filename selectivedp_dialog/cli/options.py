"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from selectivedp.cli import options

option = options.option

_DATA = "Chats with `messages`, PersuasionForGood's folder or one of its files, or feedback."
Data = Annotated[Path, typer.Argument(metavar="DATA", help=_DATA)]
Bot = Annotated[str, option("--model", "NAME_OR_DIR", "A saved bot, or any causal model.")]
Out = Annotated[Path, option("--out", "DIR", "A new or empty folder.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Continue the run that was interrupted in --out.")
]
Method = Annotated[str, typer.Option(help="jft, dpsgd, redacted or none.")]
Seed = Annotated[int | None, option("--seed", "N", "For replies that can be repeated.")]
Candidates = Annotated[int, typer.Option(metavar="N", help="Replies to choose among.")]
GuidelinesFile = Annotated[
    Path | None, option("--guidelines", "FILE", "An 'If x, then y' a line; edits are picked up.")
]
PersonaFile = Annotated[Path | None, option("--persona", "FILE", "A sentence a line.")]
StoriesFile = Annotated[Path | None, option("--stories", "FILE", "For --persona; a story a line.")]
FactsFile = Annotated[Path | None, option("--facts", "FILE", "Rows of subject, verb and rest.")]
Consistent = Annotated[bool, typer.Option("--consistent", help="Drop repeats and contradictions.")]
LiftsMood = Annotated[bool, typer.Option("--lift-mood", help="Prefer replies of high valence.")]
