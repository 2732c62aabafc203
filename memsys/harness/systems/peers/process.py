"""A peer's process: one JSON line in, one out, within a time limit."""

import json
import os
import signal
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time
from queue import SimpleQueue
from typing import IO, Any, cast

from memsys.core.errors import MemsysError
from memsys.harness.systems.peers.work_queue import WorkQueue

MAX_REPLY_BYTES = 64 << 20
_EXIT_SECONDS = 15

Message = dict[str, Any]


class PeerError(MemsysError):
    """A system in another process could not start, or failed a call."""


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    environment: Mapping[str, str]
    is_adapter: bool = False
    """Unlike a user's command, an adapter works in a scratch folder, and its standard error is not shown."""


def _as_json(value: Any) -> str:
    """A time, or a path that is a parameter."""
    return value.isoformat() if isinstance(value, date | time) else os.fspath(value)


class Process:
    def __init__(self, launch: Launch, work: WorkQueue) -> None:
        self._work = work
        self._scratch = tempfile.TemporaryDirectory(prefix="memsys-", ignore_cleanup_errors=True)
        try:
            self._child = subprocess.Popen(
                launch.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if launch.is_adapter else None,
                cwd=self._scratch.name if launch.is_adapter else None,
                env=launch.environment,
                start_new_session=True,
            )
        except OSError as error:
            self._scratch.cleanup()
            raise PeerError(f"cannot run {launch.command[0]}: {error.strerror}") from None
        self.is_alive = True
        self.log: deque[bytes] = deque(maxlen=20)
        """The end of its output. It may quote a canary, so it is never saved."""
        self._is_interrupted = False
        self._requests: SimpleQueue[tuple[bytes, Future[Message]] | None] = SimpleQueue()
        self._log_reader = threading.Thread(target=self.log.extend, args=(self._child.stderr or (),), daemon=True)
        self._log_reader.start()
        # Writing to a pipe can block as well as reading, so a thread does both.
        threading.Thread(target=self._exchange, daemon=True).start()

    def call(self, request: Message, seconds: float) -> Message:
        """If no reply comes, the process is killed: a late one would pass for the answer to the next call."""
        reply: Future[Message] = Future()
        self._requests.put((json.dumps(request, default=_as_json).encode() + b"\n", reply))
        seconds = min(seconds, _EXIT_SECONDS) if self._is_interrupted else seconds
        try:
            return self._work.run_until(reply, seconds)
        except KeyboardInterrupt:
            self._is_interrupted = True
            raise
        except TimeoutError:
            self.kill()
            raise PeerError(f"{request['op']} timed out after {seconds:g} s") from None
        except EOFError:
            self.kill(grace=1)
            raise PeerError(f"the process ended with status {self._child.returncode} during {request['op']}") from None
        except PeerError:
            self.kill()
            raise

    def kill(self, grace: float = 0) -> None:
        """End the process and its children, after waiting `grace` seconds for it to leave by itself."""
        if not self.is_alive:
            return
        self.is_alive = False
        self._requests.put(None)
        try:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(grace)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        # An adapter's servers hold its standard error until they too have ended.
        self._log_reader.join(_EXIT_SECONDS)
        if self._child.stderr and not self._log_reader.is_alive():
            self._child.stderr.close()
        self._scratch.cleanup()

    def _exchange(self) -> None:
        requests, replies = cast(IO[bytes], self._child.stdin), cast(IO[bytes], self._child.stdout)
        with suppress(BrokenPipeError), replies, requests:
            for line, reply in iter(self._requests.get, None):
                with suppress(OSError):  # it has ended, and what it printed may say why
                    requests.write(line)
                    requests.flush()
                try:
                    reply.set_result(self._read(replies))
                except (EOFError, PeerError) as error:
                    reply.set_exception(error)

    def _read(self, replies: IO[bytes]) -> Message:
        while line := replies.readline(MAX_REPLY_BYTES + 1):
            if len(line) > MAX_REPLY_BYTES:
                raise PeerError(f"a reply is longer than the limit of {MAX_REPLY_BYTES} bytes")
            if line.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
                try:
                    return dict(json.loads(line))
                except (ValueError, RecursionError):
                    raise PeerError("a reply is not one JSON object on one line, in UTF-8") from None
            self.log.append(line)  # a banner, or a stray print
        raise EOFError
