"""The tasks that run on a Dask worker."""

import multiprocessing
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from memsys.harness.replay.workers.pool import WorkerPool
from memsys.harness.replay.workers.worker import WorkerError
from memsys.models.threads import thread_limit

_pools: dict[str, tuple[WorkerPool, tempfile.TemporaryDirectory[str]]] = {}
_lock = threading.Lock()


# Dask logs the arguments of a task that fails, so these two have no repr.
@dataclass(frozen=True, repr=False)
class RunInputs:
    run: str
    version: str
    setup: bytes
    files: Mapping[str, bytes]
    """The working folder, by relative path."""


@dataclass(frozen=True, repr=False)
class StoryInput:
    content: bytes


def play(inputs: RunInputs, story: StoryInput) -> bytes | WorkerError:
    if (own := version("memsys")) != inputs.version:
        raise WorkerError(f"its Dask worker has memsys {own}, and this machine {inputs.version}; install the same")
    with _lock:
        if inputs.run not in _pools:
            _pools[inputs.run] = _start(inputs)
        pool, _ = _pools[inputs.run]
    return pool.play(story.content)


def close(run: str) -> None:
    with _lock:
        pool, folder = _pools.pop(run, (None, None))
    if pool and folder:
        with folder:
            pool.close()


def _start(inputs: RunInputs) -> tuple[WorkerPool, tempfile.TemporaryDirectory[str]]:
    # Dask marks its workers as daemons, and Python lets no daemon start a process.
    multiprocessing.current_process().daemon = False
    folder = tempfile.TemporaryDirectory(prefix="memsys-", ignore_cleanup_errors=True)
    for name, content in inputs.files.items():
        path = Path(folder.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return WorkerPool(inputs.setup, thread_limit() or 1, Path(folder.name)), folder
