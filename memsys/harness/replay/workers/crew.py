"""The worker processes of one run on one machine. Dask's scheduler imports this, so it loads nothing heavy."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from memsys.core.errors import MemsysError

ATTEMPTS = 3
EXIT_SECONDS = 10


class WorkerError(MemsysError):
    """The workers cannot go on. The stories that they finished are in the checkpoint."""


class Crew:
    """Starts a worker whenever a story finds none idle, so there are as many as there are threads calling `play`."""

    def __init__(self, order: bytes, threads: int, folder: Path | None = None) -> None:
        self._order, self._threads, self._folder = order, threads, folder
        self._lock = threading.Lock()
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._is_dismissed = False

    def play(self, story: bytes) -> bytes:
        """The worker's reply. If the worker dies, another plays the story from its start."""
        for _ in range(ATTEMPTS):
            worker, opening = self._hire()
            if reply := worker.ask(opening + story):
                self._idle.append(worker)
                return reply
        raise WorkerError(f"it ended {ATTEMPTS} workers in a row, the last with status {worker.wait()}")

    def dismiss(self) -> None:
        with self._lock:
            self._is_dismissed = True
        for worker in self._all:
            worker.interrupt()
        for worker in self._all:
            worker.wait()

    def _hire(self) -> tuple["_Worker", bytes]:
        """A worker, and what it has yet to be told."""
        with self._lock:
            if self._is_dismissed:
                raise WorkerError("the run has ended")
            while self._idle:
                if (worker := self._idle.pop()).is_alive:
                    return worker, b""
            self._all.append(_Worker(self._threads, self._folder))
            return self._all[-1], self._order


class _Worker:
    def __init__(self, threads: int, folder: Path | None) -> None:
        # In a session of its own, so that Ctrl-C reaches it once, through us, and its children can be ended with it.
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "memsys.harness.replay.workers.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            env=os.environ | {"OMP_NUM_THREADS": str(threads)},
            start_new_session=True,
        )
        self._requests, self._replies = cast(IO[bytes], self._child.stdin), cast(IO[bytes], self._child.stdout)
        self._reaper = threading.Thread(target=self._reap, daemon=True)
        self._reaper.start()

    @property
    def is_alive(self) -> bool:
        return self._child.returncode is None

    def ask(self, request: bytes) -> bytes | None:
        """None if the worker ended first."""
        with suppress(OSError, ValueError):
            self._requests.write(request)
            self._requests.flush()
            if (reply := self._replies.readline()).endswith(b"\n"):
                return reply
        return None

    def interrupt(self) -> None:
        with suppress(OSError):
            self._requests.close()

    def wait(self) -> int:
        self._reaper.join(EXIT_SECONDS)
        self._child.kill()
        self._reaper.join()
        self._replies.close()
        return self._child.returncode

    def _reap(self) -> None:
        """A child that it forked would hold the pipes open, and we would wait for ever."""
        self._child.wait()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
