"""The application that the commands register with."""

import typer

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # rich tracebacks can print variables, and so secrets
    rich_markup_mode=None,
)


@app.callback()
def _root() -> None:
    """Fine-tune language models with differential privacy for the secrets in the text."""
