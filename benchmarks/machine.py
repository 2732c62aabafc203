"""What is running where: the machine, the commit, and this process' memory."""

import os
import platform
import re
import subprocess
import time
from importlib.metadata import version
from pathlib import Path


def describe() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    limit = os.environ.get("OMP_NUM_THREADS")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "sentence-transformers", "torch"))
    return (
        f"{len(os.sched_getaffinity(0))} cores of {named[1] if named else platform.machine()}"
        f"{f' (OMP_NUM_THREADS={limit})' if limit else ''}, {_bytes('/proc/meminfo', 'MemTotal') / 1e9:.0f} GB, "
        f"no GPU used; Python {platform.python_version()}, {libraries}"
    )


def commit() -> str:
    described = subprocess.run(["git", "describe", "--always"], capture_output=True, text=True, check=False)
    return described.stdout.strip() or "an unknown commit"


def peak_gigabytes() -> float:
    """Not `getrusage`, whose peak is inherited from the parent."""
    return _bytes("/proc/self/status", "VmHWM") / 1e9


def busy_share(until: float, timeout: float) -> float:
    """Of the cores, once it has fallen that far or the seconds are up."""
    deadline = time.monotonic() + timeout
    while True:
        before = _ticks()
        time.sleep(1)
        spent = [after - earlier for after, earlier in zip(_ticks(), before, strict=True)]
        busy = 1 - (spent[3] + spent[4]) / max(sum(spent), 1)
        if busy <= until or time.monotonic() > deadline:
            return busy


def _ticks() -> list[int]:
    """By state; the fourth and fifth are idle."""
    return [int(count) for count in Path("/proc/stat").read_text().split()[1:9]]


def _bytes(file: str, field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path(file).read_text())[0])
