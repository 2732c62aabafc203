"""A time limit for systems that run in this process. An alarm signal keeps each call on the caller's own thread."""

import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, TypeVar

from memsys.core.errors import InvalidInputError

Value = TypeVar("Value")

DEFAULT_TIMEOUT = 120.0
_SHORTEST, _LONGEST = 0.1, 86400
SET_UP_FACTOR = 5
"""Starting, opening and closing may take this many times the limit of a call."""


class _Alarm(BaseException):
    """Not an `Exception`, so that a system's own retry loop does not swallow it."""


def check_timeout(seconds: object) -> float:
    if not isinstance(seconds, Real) or not _SHORTEST <= float(seconds) <= _LONGEST:
        raise InvalidInputError(f"timeout is {seconds!r:.30}, not from {_SHORTEST} to {_LONGEST} seconds")
    return float(seconds)


def within(seconds: float, what: str, action: Callable[[], Value]) -> Value:
    """Raises `TimeoutError`. Signals reach only the main thread, so elsewhere there is no limit."""
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGALRM"):
        return action()
    start, handler = time.monotonic(), signal.signal(signal.SIGALRM, _interrupt)
    earlier, interval = signal.setitimer(signal.ITIMER_REAL, seconds, max(seconds, 1))
    try:
        try:
            return action()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _Alarm:
        raise CallTimeoutError(f"{what} timed out after {seconds:g} s") from None
    finally:
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
        if earlier:  # whoever set an alarm before, such as a test runner, gets it back
            signal.setitimer(signal.ITIMER_REAL, max(earlier - (time.monotonic() - start), 1e-3), interval)


def _interrupt(*_: object) -> None:
    raise _Alarm


class CallTimeoutError(TimeoutError):
    """The harness cut a call short."""


class TimeLimited:
    """A system whose calls are cut short. That leaves it in an unknown state, so the rest of its story fails."""

    def __init__(self, system: Any, seconds: float) -> None:
        self._system, self._seconds = system, seconds
        self._has_timed_out = False

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._system, name)
        if name in ("remember", "recall", "correct", "forget", "extract", "context") and callable(value):
            setattr(self, name, value := partial(self._call, name, value))
        return value

    def close(self) -> None:
        if hasattr(self._system, "close"):
            within(self._seconds * SET_UP_FACTOR, "close", self._system.close)

    def _call(self, what: str, action: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        if self._has_timed_out:
            raise CallTimeoutError("not called: an earlier call of this story timed out")
        try:
            return within(self._seconds, what, partial(action, *arguments, **options))
        except CallTimeoutError:
            self._has_timed_out = True
            raise
