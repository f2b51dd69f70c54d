"""The application that the commands register with."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from selectivedp.errors import InputError, SelectiveDPError

_PACKAGES = ("selectivedp", "selectivedp_dialog")


class _Commands(TyperGroup):
    """Refuses a column option that is given twice, since the first would be dropped in silence."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        given = [argument.partition("=")[0] for argument in rest]
        for parameter in command.params if command else ():
            flag = parameter.opts[0]
            names_columns = flag.endswith(("-column", "-columns", "--unit"))
            if names_columns and not parameter.multiple and given.count(flag) > 1:
                raise InputError(f"{name} takes {flag} only once")
        return name, command, rest


def new_app(description: str) -> typer.Typer:
    """An application with no commands yet."""
    app = typer.Typer(
        cls=_Commands,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # rich tracebacks can print variables, and so secrets
        rich_markup_mode=None,
    )
    version = typer.Option(
        "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
    )

    @app.callback(help=description)
    def _options(_: Annotated[bool, version] = False) -> None:
        pass

    return app


def run(app: typer.Typer) -> None:
    """Run a command line; an error that the user can act on is one line and exit code 2."""
    try:
        with _showing_notices():
            app()
    except (SelectiveDPError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"selectivedp {version('selectivedp')}")
        raise typer.Exit


class _Notices(logging.Handler):
    """To whatever standard error is at the time, since a progress bar takes that over."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(record.getMessage(), file=sys.stderr)
        except (OSError, RuntimeError):  # a closed pipe, or a signal in the middle of a write
            self.handleError(record)


@contextmanager
def _showing_notices() -> Iterator[None]:
    """Once and in plain words, whatever another library has done to the root logger."""
    handler, loggers = _Notices(logging.WARNING), list(map(logging.getLogger, _PACKAGES))
    for logger in loggers:
        logger.addHandler(handler)
        logger.propagate = False
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
            logger.propagate = True


app = new_app("Fine-tune language models with differential privacy for the secrets in the text.")
