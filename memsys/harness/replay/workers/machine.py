"""How many workers this machine has room for."""

import sys
from contextlib import suppress
from pathlib import Path, PurePosixPath

import joblib
import psutil

from memsys.engine import Config
from memsys.models.threads import thread_limit

_OWN_GROUPS = Path("/proc/self/cgroup")
_LIMITS = ("/sys/fs/cgroup{}/memory.max", "/sys/fs/cgroup/memory{}/memory.limit_in_bytes")
_GB = 1 << 30


def cores() -> int:
    """Those that this process may use, within a container's quota and `OMP_NUM_THREADS`."""
    usable = int(joblib.cpu_count())
    return min(usable, thread_limit() or usable)


def room_for(config: Config) -> int:
    """One worker for each core, as far as memory allows. The parent keeps a gigabyte for itself."""
    if sys.platform == "win32":
        return 1
    each = 2 * _GB if config.models.reranker else _GB
    return max(1, min(cores(), (_free_memory() - _GB) // each))


def _free_memory() -> int:
    """Within the limits of this process's control groups and their ancestors, which containers and schedulers set."""
    limits = [int(psutil.virtual_memory().available)]
    groups = [PurePosixPath("/")]
    with suppress(OSError):
        groups += (PurePosixPath(line.split(":", 2)[2]) for line in _OWN_GROUPS.read_text("utf-8").splitlines())
    for group in {one for own in groups for one in (own, *own.parents)}:
        for pattern in _LIMITS:
            with suppress(OSError, ValueError):
                limits.append(int(Path(pattern.format(group)).read_text("ascii")))
    return min(limits)
