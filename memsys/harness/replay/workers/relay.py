"""The tasks that run on a Dask worker."""

import os
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from memsys.harness.replay.workers.crew import Crew, WorkerError

_crews: dict[str, tuple[Crew, tempfile.TemporaryDirectory[str]]] = {}
_lock = threading.Lock()


# Dask logs the arguments of a task that fails, so these two have no repr.
@dataclass(frozen=True, repr=False)
class Parcel:
    """All that a machine needs for a run."""

    run: str
    version: str
    order: bytes
    files: Mapping[str, bytes]
    """The working folder, by relative path."""


@dataclass(frozen=True, repr=False)
class Sealed:
    story: bytes


def delivered(parcel: Parcel) -> Parcel:
    return parcel


def play(parcel: Parcel, sealed: Sealed) -> bytes:
    if (own := version("memsys")) != parcel.version:
        raise WorkerError(f"its Dask worker has memsys {own}, and this machine {parcel.version}; install the same")
    with _lock:
        if parcel.run not in _crews:
            _crews[parcel.run] = _unpacked(parcel)
        crew, _ = _crews[parcel.run]
    return crew.play(sealed.story)


def dismiss(run: str) -> None:
    with _lock:
        entry = _crews.pop(run, None)
    if entry:
        crew, folder = entry
        with folder:
            crew.dismiss()


def _unpacked(parcel: Parcel) -> tuple[Crew, tempfile.TemporaryDirectory[str]]:
    folder = tempfile.TemporaryDirectory(prefix="memsys-", ignore_cleanup_errors=True)
    for name, content in parcel.files.items():
        path = Path(folder.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    threads = os.environ.get("OMP_NUM_THREADS", "")
    return Crew(parcel.order, int(threads) if threads.isdecimal() else 1, Path(folder.name)), folder
