"""Progress and time left, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta

Update = Callable[[int, int], None]
Progress = Callable[[str], AbstractContextManager[Update]]

_LOG_SECONDS = 30


def duration(seconds: float) -> str:
    """A length of time as h:mm:ss."""
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def progress_bar(description: str, show: bool = True) -> Iterator[Update]:
    """Yield `update(done, total)`: a bar in a terminal, and now and then a line in a log.

    Nothing shows until it is called, so an early error stays one line.
    """
    from rich import console, progress

    screen = console.Console(stderr=True)
    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    bar = progress.Progress(*columns, console=screen)
    logged = time.monotonic()
    first: list[tuple[float, int]] = []  # a resumed job does not start from nothing

    def draw(done: int, total: int) -> None:
        if not bar.task_ids:
            bar.add_task(description, completed=done, total=total)
            bar.start()
        bar.update(bar.task_ids[0], completed=done)

    def log(done: int, total: int) -> None:
        nonlocal logged
        now = time.monotonic()
        first[:] = first or [(now, done)]
        [(started, skipped)] = first
        if done == total or (done > skipped and now - logged >= _LOG_SECONDS):
            logged, left = now, (now - started) * (total - done) / max(done - skipped, 1)
            print(f"{description}: {done}/{total}, {duration(left)} left", file=sys.stderr)

    try:
        yield (draw if screen.is_terminal else log) if show else lambda done, total: None
    finally:
        if bar.task_ids:
            bar.stop()
