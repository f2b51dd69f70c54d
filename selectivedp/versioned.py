"""Stored JSON, which carries the version of its format."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from selectivedp.errors import InputError
from selectivedp.files import write_text


def write_json(path: Path, version: int, fields: Mapping[str, Any]) -> None:
    """Write strict JSON, whole or not at all."""
    text = json.dumps({"format_version": version, **fields}, indent=2, allow_nan=False)
    write_text(path, text + "\n")


def read_json(path: Path, version: int, oldest: int | None = None) -> dict[str, Any]:
    """The fields that `write_json` stored, in `version` or in one since `oldest`."""
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise InputError(f"{path} is damaged: it is not JSON") from None
    check_format(fields, version, str(path), oldest)
    del fields["format_version"]
    return fields


def check_format(data: object, version: int, what: str, oldest: int | None = None) -> None:
    """Refuse stored data unless its format is `version`, or one since `oldest`."""
    found = data.get("format_version") if isinstance(data, Mapping) else None
    if type(found) is int and found > version:
        raise InputError(f"{what} has format {found}, newer than {version}; upgrade selectivedp")
    if type(found) is not int or found < (oldest or version):
        raise InputError(f"{what} is damaged: it has no valid format_version")
