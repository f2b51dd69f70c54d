"""The application that the commands register with."""

import sys

import typer

from selectivedp.errors import SelectiveDPError


def new_app(description: str) -> typer.Typer:
    """An application with no commands yet."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # rich tracebacks can print variables, and so secrets
        rich_markup_mode=None,
    )
    app.callback(help=description)(lambda: None)
    return app


def run(app: typer.Typer) -> None:
    """Run a command line; an error that the user can act on is one line and exit code 2."""
    try:
        app()
    except (SelectiveDPError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


app = new_app("Fine-tune language models with differential privacy for the secrets in the text.")
