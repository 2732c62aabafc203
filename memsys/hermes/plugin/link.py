"""The connection to the worker process: JSON lines over its pipes. Nothing here blocks the caller."""

import atexit
import json
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

from .failures import note_failure
from .settings import Settings, SettingsError

PROTOCOL = 2
_TRIES = 3
_HUNG_SECONDS = 120
_EXIT_SECONDS = 5


@dataclass
class PendingRequest:
    op: str
    line: bytes
    due: float | None
    tries: int = 0
    result: Any = None
    """The latest answer: a rough one may come before the final one."""
    error: str | None = None
    sent: threading.Event = field(default_factory=threading.Event)
    done: threading.Event = field(default_factory=threading.Event)


class Link:
    """Keeps each request in memory until it is answered, and gives it to a new worker if the old one dies."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.process: subprocess.Popen[bytes] | None = None
        self._outbox: SimpleQueue[PendingRequest | None] = SimpleQueue()
        self._pending: dict[int, PendingRequest] = {}
        self._ids = count()
        self._heard = time.monotonic()
        self._lock = threading.Lock()
        atexit.register(self.close)

    def ask(self, op: str, fields: dict[str, Any], due_in: float | None = None) -> PendingRequest:
        id = next(self._ids)
        line = json.dumps({"protocol": PROTOCOL, "id": id, "op": op, **fields}).encode() + b"\n"
        request = PendingRequest(op, line, None if due_in is None else time.monotonic() + due_in)
        with self._lock:
            self._pending[id] = request
            if self.process is None:
                self._start()
                return request
            self._outbox.put(request)
            if self._stalled_for() > _HUNG_SECONDS:
                self.process.kill()
        return request

    def is_stalled(self) -> bool:
        with self._lock:
            return self._stalled_for() > 0

    def close(self) -> None:
        """Hand over what is queued. The worker finishes it, and exits."""
        with self._lock:
            requests = list(self._pending.values())
            self._pending.clear()
            self._outbox.put(None)
            self.process = None
        if requests:
            requests[-1].sent.wait(_EXIT_SECONDS)

    def _stalled_for(self) -> float:
        """For how long an answer has been overdue, with no other answer since."""
        missed = [one.due for one in self._pending.values() if one.due is not None and one.due > self._heard]
        return time.monotonic() - min(missed) if missed else 0.0

    def _start(self) -> None:
        try:
            settings = Settings.read(self.home)
            self.process = subprocess.Popen(
                settings.command("-m", "memsys.hermes.worker", str(self.home)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # a traceback could quote a turn
                cwd=self.home,
                env=settings.worker_environment(),
                start_new_session=True,  # Ctrl-C is for Hermes
            )
        except (OSError, SettingsError) as error:
            self._give_up(list(self._pending), f"cannot start the worker: {error}")
            return
        self._outbox, self._heard = SimpleQueue(), time.monotonic()
        for request in self._pending.values():
            self._outbox.put(request)
        threading.Thread(target=_send, args=(self._outbox, self.process.stdin), name="memsys-send", daemon=True).start()
        threading.Thread(target=self._receive, args=(self.process,), name="memsys-receive", daemon=True).start()

    def _receive(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        with process.stdout:
            for line in process.stdout:
                with suppress(ValueError, KeyError, TypeError):  # not an answer, or one that nobody awaits
                    self._take(json.loads(line))
        cause = f"the worker ended with code {process.wait()}"
        with self._lock:
            if self.process is not process:
                return
            self.process = None
            self._outbox.put(None)
            if process.returncode:
                note_failure(self.home, "worker", cause)
            for request in self._pending.values():
                request.tries += 1
            self._give_up([id for id, request in self._pending.items() if request.tries >= _TRIES], cause)
            if self._pending:
                self._start()

    def _take(self, answer: dict[str, Any]) -> None:
        with self._lock:
            self._heard = time.monotonic()
            request = self._pending[answer["id"]]
            request.result, request.error = answer.get("result", request.result), answer.get("error")
            if not answer.get("rough"):
                self._pending.pop(answer["id"]).done.set()

    def _give_up(self, ids: list[int], cause: str) -> None:
        for request in map(self._pending.pop, ids):
            note_failure(self.home, request.op, cause)
            request.error = cause
            request.done.set()


def _send(outbox: SimpleQueue[PendingRequest | None], pipe: IO[bytes]) -> None:
    with suppress(OSError), pipe:  # the receiving thread restarts a dead worker
        while request := outbox.get():
            pipe.write(request.line)
            pipe.flush()
            request.sent.set()


_links: dict[Path, Link] = {}
_links_lock = threading.Lock()


def link_to(home: Path) -> Link:
    """All of a process's agents share one worker for each home, and so one copy of the models."""
    home = home.resolve()
    with _links_lock:
        if home not in _links:
            _links[home] = Link(home)
        return _links[home]
