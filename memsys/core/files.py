"""Files that a crash cannot leave half written, and that by default only their owner can read."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memsys.core.errors import InvalidInputError, StoreError

SQLITE_MARK = b"SQLite format 3\0"
_COMPANIONS = ("-wal", "-shm", ".ledger")
_PARTIAL = ".memsys-partial"


def create_private(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Closing any descriptor of an open database would drop this process's locks on it.
    if not path.exists():
        path.touch(mode=0o600)


@contextmanager
def replacing(path: Path, *, is_same_kind: bool = False, is_private: bool = True) -> Iterator[Path]:
    """A file to fill, which takes the place of `path` once it is safe on disk.

    It replaces no part of a store, unless the caller has found that to be of the kind that it writes.
    """
    try:
        if not is_same_kind and is_part_of_store(path):
            raise InvalidInputError(f"{path} is a store, or belongs to one; write to another file")
        path.parent.mkdir(mode=0o700 if is_private else 0o777, parents=True, exist_ok=True)
        target = path.resolve()
        _remove_abandoned(target.parent)
        partial = target.with_name(f"{target.name[:100]}.{os.getpid()}-{uuid.uuid4().hex[:8]}{_PARTIAL}")
        partial.touch(mode=0o600 if is_private else 0o666, exist_ok=False)
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from None


def write_text(path: Path, text: str) -> None:
    """For results that are meant to be shared. A lone surrogate is written as its JSON escape."""
    with replacing(path, is_private=False) as partial:
        partial.write_text(text, "utf-8", errors="backslashreplace")


def is_part_of_store(path: Path) -> bool:
    """A SQLite database, a file that lies beside one, or a ledger."""
    name = str(path.resolve())
    if any(name.endswith(suffix) and Path(name.removesuffix(suffix)).exists() for suffix in _COMPANIONS):
        return True
    # An open database is not read: closing any descriptor of it would drop this process's locks on it.
    return Path(f"{name}-wal").exists() or starts_with(path, SQLITE_MARK) or starts_with(path, b'{"memsys_ledger"')


def starts_with(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(mark)) == mark


def _remove_abandoned(folder: Path) -> None:
    """What a killed process left half written may hold text that is later forgotten."""
    for partial in folder.glob(f"*{_PARTIAL}"):
        import psutil

        pid = partial.stem.rpartition(".")[2].partition("-")[0]
        if pid.isdecimal() and not psutil.pid_exists(int(pid)):
            partial.unlink(missing_ok=True)
