"""A file's bytes as lines of text, whatever its compression and encoding."""

import bz2
import functools
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from selectivedp.errors import InputError

MAX_LINE_CHARACTERS = 200_000_000
SURROGATE = re.compile("[\ud800-\udfff]")
COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_SAMPLE_BYTES = 1 << 16
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError)


def format_of(path: Path) -> str:
    """The suffix that names the format: ".csv" for both "a.CSV" and "a.csv.gz"."""
    is_compressed = path.suffix.lower() in COMPRESSIONS
    return (path.with_suffix("") if is_compressed else path).suffix.lower()


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Read a file, decompressed if its suffix says so."""
    decompress = COMPRESSIONS.get(path.suffix.lower())
    with path.open("rb") as file:
        if decompress is None:
            yield file
            return
        try:
            with decompress(file) as content:
                yield content
        except _DAMAGE:
            raise InputError(f"{path}: not a whole {path.suffix} file") from None


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a text file, with their endings as they are."""
    encoding = encoding_of(path)
    name = encoding.removesuffix("-sig").upper()
    with (
        open_bytes(path) as content,
        io.TextIOWrapper(content, encoding, "surrogateescape", newline="") as file,
    ):
        try:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
                if problem := _problem(line, number, name):
                    raise InputError(f"{path}, line {number}: {problem}")
                yield line
        except UnicodeError:
            raise InputError(f"{path}: not all of it is {name}; save the file as UTF-8") from None


def _problem(line: str, number: int, encoding: str) -> str | None:
    if number == 1 and "\0" in line:
        return "a NUL, as in a file that is not text"
    if not line.isascii() and SURROGATE.search(line):
        return f"not {encoding}; save the file as UTF-8"
    if encoding == "CP1252" and _is_utf8(line.encode("cp1252")):
        return "UTF-8, after a line in Windows-1252; save the whole file as UTF-8"
    if len(line) == MAX_LINE_CHARACTERS:
        return f"over the limit of {MAX_LINE_CHARACTERS:,} characters"
    return None


def _is_utf8(line: bytes) -> bool:
    """Whether it surely is. In Windows-1252, a quote after É or ß passes for UTF-8 too."""
    is_valid = not SURROGATE.search(line.decode(errors="surrogateescape"))
    return is_valid and bool(re.search(rb"(?![\xc9\xdf])[\xc2-\xf4]", line))


def encoding_of(path: Path) -> str:
    """Python's name for the file's encoding, which is one of Unicode's or Windows-1252."""
    return _encoding(path, stamp_of(path))


def stamp_of(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does, even if it is changed back."""
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@functools.lru_cache(maxsize=1024)
def _encoding(path: Path, stamp: tuple[int, ...]) -> str:
    with open_bytes(path) as file:
        unicode_form = json.detect_encoding(file.read(4))
        if unicode_form != "utf-8":
            return unicode_form
        file.seek(0)
        lines = iter(lambda: file.readline(MAX_LINE_CHARACTERS), b"")
        first = next((line for line in lines if not line.isascii()), b"")
        if not SURROGATE.search(first.decode(errors="surrogateescape")):
            return "utf-8"
        sample = first + file.read(_SAMPLE_BYTES)

    from charset_normalizer import from_bytes

    # At this threshold it accepts a text that is full of signs, and still not one in Cyrillic.
    return "cp1252" if from_bytes(sample, cp_isolation=["cp1252"], threshold=1) else "utf-8"
