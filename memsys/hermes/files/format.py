"""`MEMORY.md` and `USER.md` on disk and in the prompt, exactly as Hermes has them."""

import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from memsys.core import checks
from memsys.core.errors import InvalidInputError, StoreError
from memsys.core.files import replacing
from memsys.hermes.yaml_files import config_section

DELIMITER = "\n§\n"
DELIMITER_LINE = re.compile(r"^[^\S\n]*§[^\S\n]*$", re.MULTILINE)
DEFAULT_LIMITS = {"memory": 2_200, "user": 1_375}
TARGETS = tuple(DEFAULT_LIMITS)
MAX_FILE_BYTES = 1_000_000
LOCK_WAIT_SECONDS = 10.0

_TITLES = {"memory": "MEMORY (your personal notes)", "user": "USER PROFILE (who the user is)"}
_RULE = "═" * 46


def size(entries: Sequence[str]) -> int:
    return len(DELIMITER.join(entries))


def block(target: str, entries: Sequence[str], limit: int) -> str:
    """What the system prompt holds for one file."""
    if not entries:
        return ""
    used = size(entries)
    header = f"{_TITLES[target]} [{min(100, int(used / limit * 100)) if limit else 0}% — {used:,}/{limit:,} chars]"
    return f"{_RULE}\n{header}\n{_RULE}\n{DELIMITER.join(entries)}"


def tidy(text: str) -> str:
    """Hermes reads any line ending as one, and hides an entry that holds a byte-order mark from the model."""
    return re.sub(r"\r\n?", "\n", text).replace("\ufeff", "").strip()


def read_text(path: Path) -> str:
    """A small text file, tidied; nothing if there is none."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES or not path.is_file():
            raise StoreError(f"{path} is not a text file of at most {MAX_FILE_BYTES:,} bytes")
        text = path.read_bytes().decode("utf-8")
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise StoreError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise StoreError(f"{path} holds NUL bytes, as UTF-16 does; save the file as UTF-8")
    return tidy(text)


@dataclass(frozen=True)
class MemoryFile:
    """Nothing is cached, because Hermes and people change the file and its limit at any time."""

    home: Path
    target: str

    def __post_init__(self) -> None:
        checks.choice("target", self.target, TARGETS)

    @property
    def path(self) -> Path:
        return self.home / "memories" / f"{self.target.upper()}.md"

    def limit(self) -> int:
        key = f"{self.target}_char_limit"
        limit = config_section(self.home, "memory").get(key, DEFAULT_LIMITS[self.target])
        if type(limit) is not int or limit < 0:
            raise InvalidInputError(f"{self.home / 'config.yaml'}: memory.{key} must be a whole number, 0 or more")
        return limit

    def read(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, DELIMITER_LINE.split(read_text(self.path))))))

    @contextmanager
    def editing(self) -> Iterator[list[str]]:
        """The entries, to change in place. Hermes waits for this lock with no time limit, so run no model in it."""
        with locked(self.path):
            before = self.read()
            entries = list(before)
            yield entries
            if entries != before:
                with replacing(self.path) as partial:
                    partial.write_bytes(DELIMITER.join(dict.fromkeys(entries)).encode("utf-8"))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hermes' own lock. Some releases of `filelock` delete the file, which would let two writers in."""
    lock = path.with_name(f"{path.name}.lock")
    try:
        lock.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise StoreError(f"{lock}: {error.strerror}") from None
    try:
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while not _try_lock(descriptor):
            if time.monotonic() > deadline:
                raise StoreError(f"{path} stayed locked for {LOCK_WAIT_SECONDS:g} s")
            time.sleep(0.005)
        yield
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
