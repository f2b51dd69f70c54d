"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield `update(done, total)`. Nothing shows until it is called, so errors stay one line."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(*columns, console=Console(stderr=True))

    def update(done: int, total: int) -> None:
        if not progress.task_ids:
            progress.add_task(description, completed=done, total=total)
            progress.start()
        progress.update(progress.task_ids[0], completed=done)

    try:
        yield update
    finally:
        if progress.task_ids:
            progress.stop()
