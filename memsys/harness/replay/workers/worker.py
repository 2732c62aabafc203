"""The worker program. It reads an order and then stories, one JSON line each, and answers each story with a line.

Stories get a process of their own even on Dask, because time limits work only on a main thread.
"""

import atexit
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO

import psutil
from pydantic import BaseModel, TypeAdapter

from memsys.core.errors import MemsysError
from memsys.harness.cases.model import Story
from memsys.harness.replay.job import Job, Playback
from memsys.harness.replay.versions import code_version
from memsys.harness.replay.workers.crew import EXIT_SECONDS, WorkerError
from memsys.models.cache import OutputCache

STORY, PLAYBACK = TypeAdapter(Story), TypeAdapter(Playback)
# A Dask worker outlives a client that was killed, and should get its memory back.
_IDLE_SECONDS = 120


class Order(BaseModel):
    job: Job
    cached: bool
    code: str | None = None
    """The `code_version` that a worker on another machine must have."""


def main() -> None:
    requests, replies = _private_pipes()
    # Registered first, so that it runs after the system's own exit handlers.
    atexit.register(_end_children)
    sys.path.append(str(Path.cwd()))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    lines: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, lines), daemon=True).start()
    with suppress(KeyboardInterrupt, BrokenPipeError, Empty):
        for reply in _replies(lines):
            replies.write(json.dumps(reply).encode() + b"\n")
            replies.flush()
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _replies(lines: SimpleQueue[bytes]) -> Iterator[object]:
    order = Order.model_validate(json.loads(lines.get()))
    try:
        with order.job.started(OutputCache(on_disk=order.cached)) as (running, play):
            if order.code not in (None, code_version(running.files or ())):
                raise WorkerError("its code of memsys or of the system differs from this machine's; install the same")
            while True:
                story = STORY.validate_python(json.loads(lines.get(timeout=_IDLE_SECONDS)))
                yield PLAYBACK.dump_python(play(story), mode="json", exclude_defaults=True)
    except MemsysError as error:
        yield {"error": str(error)}


def _private_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Out of the system's reach: what it prints goes to standard error, and it reads nothing."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return pipes


def _listen(requests: IO[bytes], lines: SimpleQueue[bytes]) -> None:
    """The input ends when the parent is done, interrupted or dead. The system gets a moment to clean up."""
    for line in requests:
        lines.put(line)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(EXIT_SECONDS)
    _end_children()
    os._exit(1)


def _end_children() -> None:
    """The parent does this too, unless it was killed."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError):
            if os.getpgid(child.pid) == os.getpid():
                child.kill()


if __name__ == "__main__":
    main()
