"""Spread a model's work over the cores.

`concurrent.futures` would refuse work once the main thread has ended, when an agent may still be saving its last turn.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Thread
from typing import TypeVar

Item = TypeVar("Item")


def thread_limit() -> int | None:
    """`OMP_NUM_THREADS`, the usual way to share cores between processes."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) or None if asked.isdecimal() else None


def on_all_cores(work: Callable[[Item], object], items: Sequence[Item]) -> None:
    """The caller is one of the threads. After a failure, no further item is begun."""
    waiting, errors = iter(items), list[BaseException]()

    def drain() -> None:
        try:
            for item in waiting:
                if not errors:
                    work(item)
        except BaseException as error:
            errors.append(error)

    others = []
    with suppress(RuntimeError):  # at exit, Python 3.12 starts no thread
        for _ in range(min(len(items), thread_limit() or os.cpu_count() or 1) - 1):
            (thread := Thread(target=drain)).start()
            others.append(thread)
    drain()
    for thread in others:
        thread.join()
    if errors:
        raise errors[0]
