"""The worker processes of one run on one machine. Dask's scheduler imports this, so it loads nothing heavy.

Stories get a process of their own even on Dask, because time limits work only on a main thread.
"""

import multiprocessing
import re
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from memsys.harness.replay.workers import worker
from memsys.harness.replay.workers.worker import EXIT_SECONDS, WorkerError

ATTEMPTS = 3
# A Dask worker outlives a client that was killed, and should get its memory back.
_IDLE_SECONDS = 120


class WorkerPool:
    """As many workers as there are threads calling `play`. Each has its own executor, since a death breaks that."""

    def __init__(self, setup: bytes, threads: int, folder: Path) -> None:
        self._environment = {"OMP_NUM_THREADS": str(threads), "PYTHONSAFEPATH": "1"}
        stop_signal, self._open = multiprocessing.Pipe(duplex=False)
        self._arguments = setup, folder, stop_signal
        self._lock = threading.Lock()
        self._last_calls: dict[ProcessPoolExecutor, Future[bytes | WorkerError]] = {}

    def play(self, story: bytes) -> bytes | WorkerError:
        """If the worker dies, another plays the story from its start. An error is returned, or Dask would log it."""
        for _ in range(ATTEMPTS):
            try:
                return self._submit(story).result()
            except BrokenProcessPool as error:
                status = "".join(re.findall(r"exit codes of the workers are \{(.+)\}", str(error)))
        return WorkerError(f"it ended {ATTEMPTS} workers in a row, the last with status {status or 'unknown'}")

    def close(self) -> None:
        """Interrupts the stories in hand, and gives the systems a moment to clean up."""
        with self._lock:
            self._open.close()
        stuck = wait(self._last_calls.values(), EXIT_SECONDS).not_done
        with ThreadPoolExecutor(len(self._last_calls) or 1) as threads:
            for executor, call in self._last_calls.items():
                threads.submit(executor.shutdown, kill_workers=call in stuck)

    def _submit(self, story: bytes) -> Future[bytes | WorkerError]:
        with self._lock:
            if self._open.closed:
                raise WorkerError("the run has ended")
            for executor in [executor for executor, call in self._last_calls.items() if call.done()]:
                with suppress(BrokenProcessPool):
                    self._last_calls[executor] = executor.submit(worker.play, story)
                    return self._last_calls[executor]
            executor = ProcessPoolExecutor(
                1, timeout=_IDLE_SECONDS, initializer=worker.prepare, initargs=self._arguments, env=self._environment
            )
            self._last_calls[executor] = executor.submit(worker.play, story)
            return self._last_calls[executor]
