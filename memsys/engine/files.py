"""Files that only their owner can read, and that a crash cannot leave half written."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memsys.engine.errors import StoreError


def create_private(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Closing any descriptor of an open database would drop this process's locks on it.
    if not path.exists():
        path.touch(mode=0o600)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A private file to fill, which takes the place of `path` once it is safe on disk."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{path.name}-", dir=path.resolve().parent) as folder:
            partial = Path(folder, "partial")
            partial.touch(mode=0o600)
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path.resolve())
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from None
