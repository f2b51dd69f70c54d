"""Plain files with a sentence on each line."""

import re
from pathlib import Path

from selectivedp import InputError
from selectivedp.files import StrPath
from selectivedp.records import read_lines

MAX_LINES, MAX_CHARACTERS = 100_000, 1000
_BULLET = re.compile(r"^(?:[-*•–]|\d+[.)]) ")


def read_sentences(path: StrPath) -> list[str]:
    """Without blank lines, comments that start with #, list bullets or repeats."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file")
    found: dict[str, None] = {}
    for number, line in enumerate(read_lines(Path(path)), 1):
        text = _BULLET.sub("", " ".join(line.split()))
        if len(text) > MAX_CHARACTERS or number > MAX_LINES:
            limits = f"{MAX_LINES:,} lines of {MAX_CHARACTERS:,} characters"
            raise InputError(f"{path}, line {number}: over the limit of {limits}")
        if text and not text.startswith("#"):
            found[text] = None
    return list(found)
