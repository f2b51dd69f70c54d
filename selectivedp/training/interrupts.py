"""Putting off Ctrl-C and SIGTERM until the work is saved."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

logger = logging.getLogger(__name__)


class Interrupts:
    """While `deferring`, a first signal has `save` called at once, and is then `pending`.

    So a kill that follows it costs one step at most, and otherwise the step can finish. A second
    signal takes effect straight away.
    """

    def __init__(self, save: Callable[[], None]) -> None:
        self.pending: int | None = None
        self._save, self._held = save, False
        self._handlers: dict[int, Any] = {}

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """A signal that is still pending when the block ends well takes effect then."""
        if threading.current_thread() is threading.main_thread():  # no other gets signals
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._receive)
        try:
            yield
        finally:
            for replaced, handler in self._handlers.items():
                signal.signal(replaced, handler)
        if self.pending is not None:
            self.deliver(self.pending)

    @contextmanager
    def held(self) -> Iterator[None]:
        """For changing or saving the weights, which no signal may cut in half."""
        self._held = True
        try:
            yield
        finally:
            self._held = False

    def deliver(self, number: int, frame: FrameType | None = None) -> None:
        """Do what the signal would have done. A handler of the user's may let the run go on."""
        self.pending = None
        handler = self._handlers.get(number)
        if not callable(handler):
            raise SystemExit(128 + number)
        handler(number, frame)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        is_first, self.pending = self.pending is None, number
        if self._held:
            return
        if not is_first:
            self.deliver(number, frame)
            return
        logger.warning("Stopping after this step. Interrupt again to stop now and lose it.")
        # In a thread, since torch's modes for the step under way are this thread's.
        with self.held(), suppress(OSError), ThreadPoolExecutor(1) as pool:
            pool.submit(self._save).result()
