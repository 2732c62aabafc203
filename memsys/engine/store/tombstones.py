"""What was erased: in the store, and in a ledger file that can be kept apart and outlives a restore."""

import json
import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from memsys.core.errors import StoreError
from memsys.core.files import create_private, replacing
from memsys.engine.store.database import WAIT_SECONDS, Database

LEDGER_FORMAT = 1
_HEADER = json.dumps({"memsys_ledger": LEDGER_FORMAT}).encode()
_LONGEST_LINE = 1024
_END_BYTES = 65_536

Reason = Literal["forget", "erase", "sweep", "scope"]


@dataclass(frozen=True, slots=True)
class Tombstone:
    owner: str
    id: str
    """A memory's; or, with the reason `scope`, the key of a project and session that were erased whole."""
    reason: Reason
    at: int


_TOMBSTONE = TypeAdapter(Tombstone)


class Tombstones:
    def __init__(self, db: Database, ledger: Path | None) -> None:
        self._db, self.ledger = db, ledger

    def add(self, tombstones: Sequence[Tombstone], revision: int = 0) -> None:
        """The ledger goes first: should the commit fail, a later restore errs toward forgetting."""
        if self.ledger and tombstones:
            self.refill_ledger()
            self.append_to_ledger(tombstones)
        self._db.execute_many(
            """INSERT INTO tombstones VALUES (:owner, :id, :reason, :at, :revision, 0) ON CONFLICT (owner, id)
            DO UPDATE SET at = CASE WHEN tombstones.at > :at THEN tombstones.at ELSE :at END,
            revision = :revision, scrubbed = 0""",
            [asdict(tombstone) | {"revision": revision} for tombstone in tombstones],
        )

    def stored(self, owner: str | None = None) -> list[Tombstone]:
        mine = "WHERE owner = :owner" if owner else ""
        return [
            Tombstone(**row)
            for row in self._db.execute(f"SELECT owner, id, reason, at FROM tombstones {mine}", owner=owner)
        ]

    def of_scopes(self, owner: str) -> list[Tombstone]:
        sql = "SELECT owner, id, reason, at FROM tombstones WHERE owner = :owner AND reason = 'scope' ORDER BY id"
        return [Tombstone(**row) for row in self._db.execute(sql, owner=owner)]

    def in_ledger(self) -> list[Tombstone]:
        return read_ledger(self.ledger) if self.ledger and self.ledger.exists() else []

    def not_in_ledger(self) -> list[Tombstone]:
        stored = self.stored() if self.ledger else []
        listed = {(one.owner, one.id): one.at for one in sorted(self.in_ledger(), key=lambda one: one.at)}
        return [one for one in stored if listed.get((one.owner, one.id), -1) < one.at]

    def refill_ledger(self) -> None:
        """Give a ledger that was deleted, emptied or cut short what it lacks. A whole one ends with the latest."""
        latest = self._db.execute("SELECT owner, id, reason, at FROM tombstones ORDER BY at DESC, id DESC LIMIT 1")
        if not self.ledger or not latest or _is_near_end(self.ledger, Tombstone(**latest[0])):
            return
        if missing := self.not_in_ledger():
            logging.getLogger("memsys").warning("%s lacked %d erasures; added them", self.ledger, len(missing))
            self.append_to_ledger(missing)

    def repair_ledger(self) -> None:
        """Drop the lines that cannot be read, and add what is then missing."""
        if self.ledger and self.ledger.exists():
            with FileLock(f"{self.ledger}.lock", mode=0o600):
                readable, damaged = _read(self.ledger)
                if damaged:
                    with replacing(self.ledger, is_same_kind=True) as partial:
                        partial.write_bytes(b"\n".join([_HEADER, *map(_TOMBSTONE.dump_json, readable), b""]))
        if missing := self.not_in_ledger():
            self.append_to_ledger(missing)

    def append_to_ledger(self, tombstones: Sequence[Tombstone]) -> None:
        if self.ledger and self.ledger.resolve() == self._db.file:
            raise StoreError(f"{self.ledger} is the store, and cannot be its ledger")
        if self.ledger:
            _append(self.ledger, sorted(tombstones, key=lambda one: (one.at, one.id)))

    def since(self, owner: str, revision: int) -> list[str]:
        sql = "SELECT id FROM tombstones WHERE owner = :owner AND revision > :revision"
        return [row["id"] for row in self._db.execute(sql, owner=owner, revision=revision)]

    def unscrubbed(self) -> list[dict[str, object]]:
        return [dict(row) for row in self._db.execute("SELECT owner, id FROM tombstones WHERE scrubbed = 0")]

    def scrub(self, wait: float = WAIT_SECONDS) -> None:
        """Finish every erasure so far, those that a crash cut short too."""
        pending = self.unscrubbed()
        self._db.scrub(wait)
        if pending:
            with self._db.transaction("write"):
                self._db.execute_many("UPDATE tombstones SET scrubbed = 1 WHERE owner = :owner AND id = :id", pending)


def read_ledger(path: Path) -> list[Tombstone]:
    tombstones, damaged = _read(path)
    if damaged:
        raise StoreError(f"ledger {path}, line {damaged[0]}: damaged")
    return tombstones


def _read(path: Path) -> tuple[list[Tombstone], list[int]]:
    """The tombstones, and the numbers of the damaged lines."""
    try:
        header, *lines = path.read_bytes().split(b"\n")
    except OSError as error:
        raise StoreError(f"ledger {path}: {error.strerror}") from None
    _check_header(path, header + b"\n" if lines else header)
    tombstones, damaged = [], []
    for number, line in enumerate(lines, 2):
        try:
            tombstones += [_TOMBSTONE.validate_json(line)] if line.strip() else []
        except ValidationError:
            # A crash can cut the last line short, but then that erasure was never acknowledged.
            if number <= len(lines):
                damaged.append(number)
    return tombstones, damaged


def _is_near_end(path: Path, tombstone: Tombstone) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _END_BYTES, 0))
            return _TOMBSTONE.dump_json(tombstone) + b"\n" in file.read()
    except OSError:
        return False


def _check_header(path: Path, line: bytes) -> None:
    """A crash can leave only the start of it."""
    if line.removeprefix(b"\xef\xbb\xbf").strip() != _HEADER and not _HEADER.startswith(line):
        raise StoreError(f"{path} is not a memsys ledger of format {LEDGER_FORMAT}")


def _append(path: Path, tombstones: Sequence[Tombstone]) -> None:
    try:
        create_private(path)
        with FileLock(f"{path}.lock", mode=0o600), path.open("r+b") as file:
            _check_header(path, file.readline(_LONGEST_LINE))
            start = file.seek(max(file.seek(0, os.SEEK_END) - _LONGEST_LINE, 0))
            whole = file.truncate(file.seek(start + file.read().rfind(b"\n") + 1))
            if not whole:
                file.write(_HEADER + b"\n")
            file.writelines(_TOMBSTONE.dump_json(one) + b"\n" for one in tombstones)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise StoreError(f"ledger {path}: {error.strerror}") from None
