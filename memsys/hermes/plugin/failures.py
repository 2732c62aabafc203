"""A short log of what went wrong, since Hermes swallows a provider's exceptions. It holds nothing that anyone said."""

import json
import logging
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from .settings import data_folder

FORMAT = 1
_LARGEST_LOG = 64_000


class LoggedFailure(NamedTuple):
    at: datetime
    step: str
    cause: str


def note_failure(home: Path, step: str, cause: str) -> None:
    logging.getLogger("memsys").warning("%s failed: %s", step, cause)
    older, path = _logs(home)
    entry = {"format": FORMAT, "at": datetime.now().astimezone().isoformat(), "step": step, "cause": cause}
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if path.exists() and path.stat().st_size > _LARGEST_LOG:
            path.replace(older)
        with open(path, "a", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as log:
            log.write(json.dumps(entry) + "\n")


def failures_since(home: Path, start: datetime) -> list[LoggedFailure]:
    found = []
    for line in b"".join(path.read_bytes() for path in _logs(home) if path.exists()).splitlines():
        with suppress(ValueError, KeyError, TypeError):  # a crash may have cut it short
            entry = json.loads(line)
            if (at := datetime.fromisoformat(entry["at"])) >= start:
                found.append(LoggedFailure(at, entry["step"], entry["cause"]))
    return found


def clear_failures(home: Path) -> None:
    for path in _logs(home):
        path.unlink(missing_ok=True)


def _logs(home: Path) -> tuple[Path, Path]:
    return data_folder(home) / "failures.old.jsonl", data_folder(home) / "failures.jsonl"
