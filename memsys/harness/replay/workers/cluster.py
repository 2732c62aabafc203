"""Play stories on a Dask cluster, whose machines share no file with this one."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

from memsys.core.errors import InvalidInputError
from memsys.harness.replay.workers import tasks
from memsys.harness.replay.workers.worker import WorkerError

CONNECT_SECONDS = 10
EMPTY_SECONDS = 120

Submit = Callable[[bytes], Future[bytes | WorkerError]]


@contextmanager
def on_cluster(address: str, setup: bytes, files: Mapping[str, bytes]) -> Iterator[tuple[Submit, Callable[[], None]]]:
    """A function that submits a story, and one that raises if there is no point in waiting."""
    inputs = tasks.RunInputs(uuid.uuid4().hex, version("memsys"), setup, files)
    with _connected(address) as client:
        executor = client.get_executor(pure=False)
        try:
            # As a task's result, it crosses the network once for each machine, and not for each story.
            shared = client.submit(lambda: inputs, pure=False)
            yield lambda story: executor.submit(tasks.play, shared, tasks.StoryInput(story)), _watch(client)
        finally:
            # Should the cluster be out of reach, idle workers end by themselves.
            with suppress(Exception):
                executor.shutdown(wait=False)
                client.run(tasks.close, inputs.run, on_error="ignore", callback_timeout=3 * CONNECT_SECONDS)


def _connected(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InvalidInputError("--scheduler needs Dask: pip install 'memsys[dask]'") from None
    if "@" in address or not address:
        raise InvalidInputError("--scheduler takes an address such as tcp://HOST:8786, with no credentials")
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise WorkerError(f"cannot reach a Dask scheduler at {address} ({type(error).__name__})") from None


def _watch(client: Any) -> Callable[[], None]:
    """Dask itself would wait for ever for a worker to join."""
    last_seen = time.monotonic()

    def check() -> None:
        nonlocal last_seen
        try:
            if client.nthreads(callback_timeout=EMPTY_SECONDS):
                last_seen = time.monotonic()
        except Exception as error:
            raise WorkerError(f"the Dask scheduler is gone ({type(error).__name__})") from None
        if time.monotonic() - last_seen > EMPTY_SECONDS:
            raise WorkerError(f"the Dask cluster has had no worker for {EMPTY_SECONDS} s")

    return check
