"""Declaring an option once: its type, its default, its help and its flag."""

import functools
import math
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_origin

from annotated_types import Ge, Gt, Le, Lt

from selectivedp.errors import InputError

T = TypeVar("T")

# The text in each type is what an error says that the value must be.
Switch = Annotated[bool, "True or False"]
Name = Annotated[str, "a name"]
Column = Annotated[str, "a column's name"]
ColumnList = Annotated[Sequence[str], "a list of columns' names"]
FilePath = Annotated[str | Path, "a path"]
Number = Annotated[float, "a number"]
Count = Annotated[int, Gt(0), "a positive whole number"]
Positive = Annotated[float, Gt(0), Lt(math.inf), "a positive number"]
NotNegative = Annotated[float, Ge(0), Lt(math.inf), "a number of 0 or more"]
Fraction = Annotated[float, Ge(0), Lt(1), "a share from 0 to below 1"]
Chance = Annotated[float, Gt(0), Le(1), "a share above 0 and at most 1"]
Seed = Annotated[int, Ge(-(2**63)), Lt(2**63), "a whole number that fits in 64 bits"]
Keywords = Annotated[dict[str, Any], "a dict of keyword arguments"]
PerPhase: TypeAlias = T | Sequence[T | None] | None


def option(default: Any, help: str, *, flag: str | None = "", metavar: str = "") -> Any:
    """A field of a group of options. Its flag is its name with hyphens, unless one is given.

    With `flag=None` it has no flag.
    """
    return field(default=default, metadata={"help": help, "flag": flag, "metavar": metavar})


@dataclass(frozen=True)
class Declared:
    """All that is known of one option."""

    name: str
    hint: Any
    default: Any
    help: str
    flag: str | None
    metavar: str

    @property
    def choices(self) -> tuple[str, ...]:
        literals = (part for part in _parts(self.hint) if get_origin(part) is Literal)
        return get_args(next(literals, None))

    @property
    def scalar(self) -> type:
        """The type of one value."""
        return next((part for part in _parts(self.hint) if part in (bool, int, float)), str)

    @property
    def takes_list(self) -> bool:
        return any(get_origin(part) is Sequence for part in _parts(self.hint))

    def checked(self, value: Any) -> Any:
        """The value as a built-in type, if it is of the declared one."""
        if self.hint is Any or value is self.default:
            return value
        if self.hint is ColumnList and isinstance(value, str):
            value = value.split(",")
        try:
            return _adapter(self.hint).validate_python(_built_in(value), strict=True)
        except ValueError:
            shown = repr(value) if isinstance(value, str | Real) else type(value).__name__
            raise InputError(f"{self.name} must be {self._expected()}, not {shown}") from None

    def _expected(self) -> str:
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        annotated = next(part for part in _parts(self.hint) if get_origin(part) is Annotated)
        return annotated.__metadata__[-1]


class Group:
    """A dataclass of options, which checks each value against its type."""

    def __post_init__(self) -> None:
        for declared in declared_in(type(self)):
            object.__setattr__(self, declared.name, declared.checked(getattr(self, declared.name)))


def declared_in(group: Any) -> list[Declared]:
    """The options of a group, in order."""
    options = []
    for each in fields(group):
        help, flag, metavar = (each.metadata[key] for key in ("help", "flag", "metavar"))
        if flag == "":
            flag = "--" + each.name.replace("_", "-")
        options.append(Declared(each.name, each.type, each.default, help, flag, metavar))
    return options


@functools.cache
def _adapter(hint: Any) -> Any:
    from pydantic import TypeAdapter  # here, so that --help need not wait for it

    return TypeAdapter(hint)


def _parts(hint: Any) -> Iterator[Any]:
    """A type, and all the types within it."""
    yield hint
    for inner in get_args(hint):
        yield from _parts(inner)


def _built_in(value: Any) -> Any:
    """NumPy's numbers as Python's, any kind of path as a Path, and any list as a tuple."""
    if isinstance(value, str | bool | dict):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, os.PathLike):
        return Path(value)
    if isinstance(value, Collection):
        return tuple(map(_built_in, value))
    return value
