"""The `selectivedp` command. Each command imports its heavy libraries when it runs."""

import importlib
import pkgutil
import sys

from selectivedp.cli.app import app
from selectivedp.errors import SelectiveDPError

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def main() -> None:
    """Run the command line; an error that the user can act on is one line and exit code 2."""
    try:
        app()
    except (SelectiveDPError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
