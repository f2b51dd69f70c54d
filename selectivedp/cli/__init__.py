"""The `selectivedp` command. Each command imports its heavy libraries when it runs."""

import os
import sys

from selectivedp.cli import account, audit, compare, detect, measure, review, train  # noqa: F401
from selectivedp.cli.app import app
from selectivedp.errors import SelectiveDPError


def main() -> None:
    """Run the command line; an error that the user can act on is one line and exit code 2."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        app()
    except (SelectiveDPError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
