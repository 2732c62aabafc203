"""Short values that stand for a text, or for the state of a file."""

import hashlib
from pathlib import Path


def digest(text: str, length: int = 64) -> str:
    """SHA-256, as up to 64 hexadecimal digits."""
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file is written or replaced."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
