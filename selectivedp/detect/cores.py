"""Spreading the rules over the processor's cores, once there is enough text to repay the start.

joblib's workers are new interpreters that never import the user's script, so it needs no main
guard. Text reaches them through pipes, never through files.
"""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

_FEWEST_CHARACTERS = 20_000  # in a call that is worth sending away
_START_SECONDS = 10.0  # about what workers need to load their patterns and word lists
_MOST_WORKERS = 8  # each holds its own copy of those

_seconds_alone = 0.0  # spent in this process on calls that workers could have shared


def map_on_cores(function: Callable[..., T], *columns: Sequence[Any], characters: int) -> list[T]:
    """As `map`, for a function at the top of a module that reads so many `characters` in all."""
    global _seconds_alone
    rows = list(zip(*columns, strict=True))
    if characters < _FEWEST_CHARACTERS:
        return _apply(function, rows)
    if _seconds_alone >= _START_SECONDS and (workers := _workers()) > 1:
        return _shared_out(function, rows, workers)
    started = time.thread_time()
    results = _apply(function, rows)
    _seconds_alone += time.thread_time() - started
    return results


def _workers() -> int:
    """This process's share of the cores, as torchrun starts several on a machine."""
    from joblib import cpu_count

    return min(cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), _MOST_WORKERS)


def _shared_out(function: Callable[..., T], rows: list[tuple], workers: int) -> list[T]:
    from joblib import Parallel, delayed

    parallel = Parallel(workers, backend="loky", max_nbytes=None)
    shares = parallel(delayed(_apply)(function, rows[first::workers]) for first in range(workers))
    return [shares[index % workers][index // workers] for index in range(len(rows))]


def _apply(function: Callable[..., T], rows: list[tuple]) -> list[T]:
    return [function(*row) for row in rows]
