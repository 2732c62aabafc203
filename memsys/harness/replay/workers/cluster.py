"""Play stories on a Dask cluster, whose machines share no file with this one."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from memsys.core.errors import InvalidInputError
from memsys.harness.replay.versions import code_version
from memsys.harness.replay.workers import relay
from memsys.harness.replay.workers.crew import WorkerError
from memsys.harness.replay.workers.worker import Order
from memsys.harness.replay.workers.workers import Executor, line_of
from memsys.harness.systems.registry import EXEC

CONNECT_SECONDS = 10
EMPTY_SECONDS = 120
_FITTED = ".memsys-fitted"


@contextmanager
def on_cluster(address: str, order: Order, files: Sequence[Path]) -> Iterator[Executor]:
    if isinstance(order.job.system, str) and order.job.system.startswith(EXEC):
        raise InvalidInputError("an exec: command cannot be sent to a Dask cluster; use --workers")
    parcel = _packed(order, files)
    with _connected(address) as client:
        tasks = client.get_executor(pure=False)
        try:
            # As a task's result, it crosses the network once for each machine, and not for each story.
            shared = client.submit(relay.delivered, parcel, pure=False)
            yield Executor(lambda story: tasks.submit(relay.play, shared, relay.Sealed(story)), _watch(client))
        finally:
            # Should the cluster be out of reach, idle workers end by themselves.
            with suppress(Exception):
                tasks.shutdown(wait=False)
                client.run(relay.dismiss, parcel.run, on_error="ignore", callback_timeout=3 * CONNECT_SECONDS)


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


def _packed(order: Order, system_files: Sequence[Path]) -> relay.Parcel:
    """With the config's fitted models and the working folder's code. Installed code is only compared."""
    here, job = Path.cwd(), order.job
    own = [file for file in system_files if file.is_relative_to(here) and "site-packages" not in file.parts]
    files = {str(file.relative_to(here)): file.read_bytes() for file in {*own, *here.glob("*.py")}}
    if job.config.fitted and (fitted := list(Path(job.config.fitted).glob("*.npz"))):
        files |= {f"{_FITTED}/{file.name}": file.read_bytes() for file in fitted}
        job = job.model_copy(update={"config": job.config.replace({"fitted": _FITTED})})
    sent = Order(job=job, cached=order.cached, code=code_version(system_files))
    return relay.Parcel(uuid.uuid4().hex, version("memsys"), line_of(sent.model_dump(mode="json")), files)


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
