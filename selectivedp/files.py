"""Writing results without losing what is already there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from selectivedp.errors import InputError

StrPath = str | os.PathLike[str]


def require_unused(path: StrPath) -> Path:
    """Refuse an output path, unless it is new or an empty folder and can be written."""
    path = Path(path)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} is already in use; choose another output or remove it")
    parent = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"cannot write {path}: {parent} is not a writable folder")
    return path


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a file name to write to; it becomes `path`, whole and on disk, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8")
