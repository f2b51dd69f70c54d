"""Progress and time left: on standard error, or in a notebook's cell."""

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import Any

Update = Callable[[int, int], None]
Progress = Callable[[str], AbstractContextManager[Update]]

_LOG_SECONDS, _NOTEBOOK_SECONDS = 30, 0.5


def duration(seconds: float) -> str:
    """A length of time as h:mm:ss."""
    return str(timedelta(seconds=round(seconds)))


def announce(text: str, show: bool = True) -> None:
    """Show a line of progress."""
    if show:
        print(text, file=sys.stderr)


@contextmanager
def progress_bar(description: str, show: bool = True) -> Iterator[Update]:
    """Yield `update(done, total)`: a bar in a terminal or notebook, else now and then a line.

    Nothing shows until it is called, so an early error stays one line.
    """
    if not show:
        yield lambda done, total: None
        return
    from rich.console import Console

    screen = Console(stderr=True)
    if screen.is_jupyter:
        yield _NotebookBar(description)
    elif screen.is_terminal:
        with _terminal_bar(description, screen) as update:
            yield update
    else:
        yield _Lines(description)


@contextmanager
def _terminal_bar(description: str, screen: Any) -> Iterator[Update]:
    from rich import progress

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    bar = progress.Progress(*columns, console=screen)

    def draw(done: int, total: int) -> None:
        if not bar.task_ids:
            bar.add_task(description, completed=done, total=total)
            bar.start()
        bar.update(bar.task_ids[0], completed=done)

    try:
        yield draw
    finally:
        if bar.task_ids:
            bar.stop()


class _Lines:
    """A line every `seconds`, and at the end."""

    seconds: float = _LOG_SECONDS

    def __init__(self, description: str) -> None:
        self._description, self._shown_at = description, time.monotonic()
        self._first: tuple[float, int] | None = None  # a resumed job does not start from nothing

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        started, skipped = self._first = self._first or (now, done)
        if done == total or (done > skipped and now - self._shown_at >= self.seconds):
            self._shown_at = now
            left = (now - started) * (total - done) / max(done - skipped, 1)
            self.show(f"{self._description}: {done}/{total}, {duration(left)} left", done, total)

    def show(self, text: str, done: int, total: int) -> None:
        announce(text)


class _NotebookBar(_Lines):
    """One output that is redrawn in place, and needs no widgets."""

    seconds = _NOTEBOOK_SECONDS
    _output: Any = None

    def show(self, text: str, done: int, total: int) -> None:
        from IPython.display import display

        bar = f'<progress value="{done}" max="{total}"></progress> {html.escape(text)}'
        content = {"text/html": bar, "text/plain": text}
        if self._output is None:
            self._output = display(content, raw=True, display_id=True)
        else:
            self._output.update(content, raw=True)
