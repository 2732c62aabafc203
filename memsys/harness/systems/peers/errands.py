"""Work that other threads hand to the harness' thread, which owns the models and their cache."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")


class Errands:
    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()

    def ask(self, work: Callable[[], Result]) -> Result:
        """Blocks until the harness next waits for a reply, and does the work meanwhile."""
        done: Future[Result] = Future()
        self._queue.put((work, done))
        return done.result()

    def run_until(self, awaited: Future[Result], seconds: float) -> Result:
        """Raises `TimeoutError`. Time spent on errands is not counted: a slow model is no fault of the peer's."""
        awaited.add_done_callback(lambda _: self._queue.put(None))
        while not awaited.done() and seconds > 0:
            start, errand = time.monotonic(), None
            with suppress(Empty):
                errand = self._queue.get(timeout=seconds)
            seconds -= time.monotonic() - start
            if errand:
                work, done = errand
                try:
                    done.set_result(work())
                except Exception as error:
                    done.set_exception(error)
        return awaited.result(0)
