"""Work that other threads hand to the harness' thread, which owns the models and their cache."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

Value = TypeVar("Value")


class WorkQueue:
    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()

    def submit(self, work: Callable[[], Value]) -> Future[Value]:
        """It is done when the harness next waits for a reply."""
        done: Future[Value] = Future()
        self._queue.put((work, done))
        return done

    def run_until(self, awaited: Future[Value], seconds: float) -> Value:
        """Raises `TimeoutError`. Time spent on the work is not counted: a slow model is no fault of the peer's."""
        awaited.add_done_callback(lambda _: self._queue.put(None))
        while not awaited.done() and seconds > 0:
            start, item = time.monotonic(), None
            with suppress(Empty):
                item = self._queue.get(timeout=seconds)
            seconds -= time.monotonic() - start
            if item:
                work, done = item
                try:
                    done.set_result(work())
                except Exception as error:
                    done.set_exception(error)
        return awaited.result(0)
