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
Seed = Annotated[int | None, option("--seed", "N", "For replies that can be repeated.")]
Candidates = Annotated[int, typer.Option(metavar="N", help="Replies to choose among.")]
