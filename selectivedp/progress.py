"""Progress and time left, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_LOG_SECONDS = 30


def duration(seconds: float) -> str:
    """A length of time as h:mm:ss."""
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def progress_bar(description: str, show: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Yield `update(done, total)`: a bar in a terminal, and now and then a line in a log.

    Nothing shows until it is called, so an early error stays one line.
    """
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console)
    started = logged = time.monotonic()

    def draw(done: int, total: int) -> None:
        if not bar.task_ids:
            bar.add_task(description, completed=done, total=total)
            bar.start()
        bar.update(bar.task_ids[0], completed=done)

    def log(done: int, total: int) -> None:
        nonlocal logged
        now = time.monotonic()
        if done and (done == total or now - logged >= _LOG_SECONDS):
            logged, left = now, (now - started) * (total - done) / done
            print(f"{description}: {done}/{total}, {duration(left)} left", file=sys.stderr)

    try:
        yield (draw if console.is_terminal else log) if show else lambda done, total: None
    finally:
        if bar.task_ids:
            bar.stop()
