"""What runs in a worker process. The setup and the stories come as bytes, to be loaded once the folder is entered."""

import atexit
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from joblib.externals.loky import process_executor

from memsys.core.errors import MemsysError

EXIT_SECONDS = 10

_setup = b""
_playing = threading.Lock()


class WorkerError(MemsysError):
    """The workers cannot go on. The stories that they finished are in the checkpoint."""


def prepare(setup: bytes, folder: Path, stop_signal: Connection) -> None:
    """`setup` loads as a function that gives a context manager, whose value plays a story."""
    global _setup
    _setup = setup
    # The working folder comes last, so that a user's queue.py or email.py hides no module that memsys needs.
    sys.path[:] = [*(entry for entry in sys.path if Path(entry) != Path.cwd()), str(folder)]
    os.chdir(folder)
    del os.environ["PYTHONSAFEPATH"]
    # The system reads nothing, and what it prints goes to standard error.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # loky would replace a worker that grows by 300 MB, as loading a model does, and be the system's start method too.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    multiprocessing.set_start_method(None, force=True)
    # In a process group of its own, which a shell kills when the worker ends. loky sees no death while a fork lives.
    os.setsid()
    shell: Any = subprocess.Popen(["/bin/sh", "-c", "read line; kill -KILL 0"], stdin=subprocess.PIPE)
    os.register_at_fork(after_in_child=shell.stdin.close)
    signal.signal(signal.SIGINT, _interrupt)
    threading.Thread(target=_watch, args=(stop_signal, os.getppid()), daemon=True).start()


def play(story: bytes) -> bytes | WorkerError:
    try:
        with _playing:
            return pickle.dumps(_player()(pickle.loads(story)))
    except (MemsysError, KeyboardInterrupt) as error:
        return WorkerError(f"a worker cannot play it: {error}")
    except BaseException as error:
        traceback.print_exc()
        return WorkerError(f"it was lost ({type(error).__name__}); see the workers' logs")


@cache
def _player() -> Callable[[object], object]:
    stack = ExitStack()
    player: Callable[[object], object] = stack.enter_context(pickle.loads(_setup)())
    atexit.register(stack.close)
    return player


def _interrupt(*_: object) -> None:
    """An idle worker is left for loky to end, since loky kills one that it finds interrupted."""
    if _playing.locked():
        raise KeyboardInterrupt


def _watch(stop_signal: Connection, parent: int) -> None:
    """The pipe closes when the parent is done, interrupted or dead. loky's workers would outlive a dead parent."""
    stop_signal.poll(None)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    deadline = time.monotonic() + EXIT_SECONDS
    while time.monotonic() < deadline and (_playing.locked() or os.getppid() == parent):
        time.sleep(0.05)
    os._exit(1)
