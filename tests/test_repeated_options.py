import pytest
from typer.testing import CliRunner

from selectivedp.cli import app
from selectivedp.errors import InputError


@pytest.mark.parametrize(
    "command",
    [
        "train a --model m --text-column a --text-column=b",
        "compare a --model m --out o --text-column a --text-column b",
        "audit m --members a --non-members b --out o --text-column a --text-column b",
        "redact a --out b --secret-columns a --secret-columns b",
    ],
)
def test_the_first_of_two_column_options_is_never_dropped(command):
    with pytest.raises(InputError, match="only once"):
        CliRunner().invoke(app, command, catch_exceptions=False)
