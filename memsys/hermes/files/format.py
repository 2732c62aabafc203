"""`MEMORY.md` and `USER.md` on disk and in the prompt, exactly as Hermes has them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from memsys.core import checks
from memsys.core.errors import InvalidInputError, StoreError
from memsys.core.files import replacing
from memsys.core.records import key_of
from memsys.hermes.config import read_config
from memsys.hermes.statements import tidy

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


def entry_key(entry: str) -> str:
    """Stands for an entry in memsys' own files, which hold no text."""
    return key_of((entry,))


def block(target: str, entries: Sequence[str], limit: int) -> str:
    """What the system prompt holds for one file."""
    if not entries:
        return ""
    used = size(entries)
    header = f"{_TITLES[target]} [{min(100, int(used / limit * 100)) if limit else 0}% — {used:,}/{limit:,} chars]"
    return f"{_RULE}\n{header}\n{_RULE}\n{DELIMITER.join(entries)}"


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
        limit = (read_config(self.home, "memory").get("memory") or {}).get(key, DEFAULT_LIMITS[self.target])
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
    """Hermes' own lock. Its file must stay, since deleting it would let two writers in."""
    lock = FileLock(f"{path}.lock", LOCK_WAIT_SECONDS, mode=0o600, poll_interval=0.005, preserve_lock_file=True)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        held = lock.acquire()
    except Timeout:
        raise StoreError(f"{path} stayed locked for {LOCK_WAIT_SECONDS:g} s") from None
    except OSError as error:
        raise StoreError(f"{lock.lock_file}: {error.strerror}") from None
    with held:
        yield
