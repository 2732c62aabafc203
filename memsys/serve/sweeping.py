"""Keep a long-running server's store swept, whether or not anyone calls it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from memsys.core.errors import MemsysError
from memsys.engine import Memory

log = logging.getLogger("memsys")

LOOK_SECONDS = 10.0
"""Between two looks for withdrawn memories, whose owners were told a time."""
_RETRY_SECONDS = 600
# A look reads each owner who has an expired memory in its grace period, so in a large store it is done less often.
_REST_PER_SECOND = 100


@contextmanager
def sweeping(memory: Memory, after_sweep: Callable[[], None] = lambda: None) -> Iterator[None]:
    stopping = threading.Event()
    thread = threading.Thread(target=_keep_sweeping, args=(memory, after_sweep, stopping), name="memsys-sweep")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _keep_sweeping(memory: Memory, after_sweep: Callable[[], None], stopping: threading.Event) -> None:
    """Twice within the config's deadline, so that one slow or failed sweep does not miss it."""
    interval = min(memory.config.purge.within_hours, 24) * 3600 / 2
    pause, next_sweep = 0.0, time.monotonic()
    while not stopping.wait(min(pause, max(next_sweep - time.monotonic(), 0))):
        began, pause = time.monotonic(), LOOK_SECONDS
        try:
            if began >= next_sweep:
                next_sweep = began + min(interval, _RETRY_SECONDS)
                memory.sweep()
                after_sweep()
                next_sweep = time.monotonic() + interval
            else:
                memory.erase_withdrawn()
                pause = max(pause, _REST_PER_SECOND * (time.monotonic() - began))
        except (MemsysError, OSError) as error:
            log.warning("the sweep failed, and will be tried again: %s", error)
            pause = _RETRY_SECONDS
