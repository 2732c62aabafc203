"""A store in one SQLite file."""

import os
import sqlite3
import struct
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np

from memsys.core.errors import StoreError
from memsys.core.files import create_private
from memsys.core.locations import IN_MEMORY
from memsys.core.records import Vectors
from memsys.engine.store.database import STORE_FORMAT, WAIT_SECONDS, Cursor, Database, Mode, Row

BACKUP_TRAILER = struct.Struct(">16sq32s")
"""A mark, when the backup was taken, and the SHA-256 of all before it."""
_SMALLEST_PAGE = 512
_APPLICATION_ID = int.from_bytes(b"msys")
# Sizes come in steps, so that a zeroed row fits other texts and does not tell how long its own was.
_SIZE_STEP = 256
_UNUSED_BLOBS = """FROM blobs WHERE body != zeroblob(length(body))
    AND id NOT IN (SELECT content FROM memories UNION ALL SELECT content FROM vectors
    UNION ALL SELECT analysis FROM memories WHERE analysis IS NOT NULL)"""
_AS_FORMAT_2 = """CREATE TEMP VIEW memories AS
    SELECT *, NULL AS repeats, '' AS overrides, 0 AS amended, NULL AS withdrawn_until, NULL AS analysis
    FROM main.memories;
    CREATE TEMP VIEW store AS SELECT *, '{}' AS settings FROM main.store"""


class Sqlite(Database):
    driver_errors = (sqlite3.Error, OSError)
    among_ids = "IN (SELECT value FROM json_each(:ids))"

    def __init__(self, path: str | os.PathLike[str], mode: Literal["live", "frozen", "scratch"] = "live") -> None:
        """A frozen file is only read, and nothing may write to it. A scratch one has no log, and one user."""
        super().__init__()
        self.name = os.fspath(path)
        self.file = None if self.name == IN_MEMORY else Path(path).expanduser().resolve()
        self.address = str(self.file)
        self._inodes: list[int | None] | None = None
        with self._guarded():
            if self.file and mode == "live":
                _create(self.file)
                # A backup has a trailer after its last page, and any write would spoil its checksum.
                mode = "frozen" if self.file.stat().st_size % _SMALLEST_PAGE == BACKUP_TRAILER.size else mode
            self._mode, self.is_frozen = mode, mode == "frozen"
            self._connect()

    def close(self) -> None:
        with self._lock:
            with suppress(StoreError, sqlite3.Error):
                self._check_in_place()
            self._db.close()
            self._inodes = None

    def keep(self, content: bytes) -> object:
        return self._keep(content + b" " * (-len(content) % _SIZE_STEP))

    def keep_vectors(self, vectors: Vectors) -> object:
        return self._keep(vectors.astype("<f4").tobytes())

    def kept(self, column: str) -> str:
        return f"(SELECT body FROM blobs WHERE blobs.id = {column})"

    def kept_vectors(self, column: str) -> str:
        return self.kept(column)

    def window_type(self, dimension: int) -> np.dtype[np.void]:
        return np.dtype([("numbers", "<f4", (dimension,))])

    def in_order(self, condition: str) -> str:
        """Sorts only the keys. SQLite would otherwise hold every whole row in memory to sort it."""
        return super().in_order(f"sequence IN (SELECT sequence FROM memories WHERE {condition})")

    def scrub(self, wait: float) -> None:
        """Empty the write-ahead log, which still holds the old pages of what was erased."""
        self._retry_while_busy("PRAGMA wal_checkpoint(TRUNCATE)", wait)

    def faults(self, *, repair: bool) -> list[tuple[str, str, bool]]:
        found = []
        if damage := self._damage():
            if repair:
                with suppress(StoreError):
                    self.execute("REINDEX")
            found.append(("file", f"SQLite finds damage: {damage}", not self._damage()))
        if count := self.execute(f"SELECT count(*) AS n {_UNUSED_BLOBS}")[0]["n"]:
            if repair:
                self.execute(f"INSERT OR REPLACE INTO spare_blobs SELECT length(body), id {_UNUSED_BLOBS}")
                self.scrub(WAIT_SECONDS)
            found.append(("deletions", f"{count} texts or vectors outlived their memories", repair))
        if self.file and os.name == "posix" and self.file.stat().st_mode & 0o077:
            if repair:
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{self.file}{suffix}").chmod(0o600)
            found.append(("access", "other accounts can read the store's file", repair))
        return found

    def _damage(self) -> str:
        result: str = self.execute("PRAGMA integrity_check(1)")[0]["integrity_check"]
        return "" if result == "ok" else " ".join(result.split())

    def _keep(self, body: bytes) -> int:
        take = "DELETE FROM spare_blobs WHERE (size, id) = (SELECT size, id FROM spare_blobs WHERE size = :size)"
        spare = self.execute(f"{take} RETURNING id", size=len(body))
        if spare:
            self.execute("UPDATE blobs SET body = :body WHERE id = :id", body=body, id=spare[0]["id"])
        return int((spare or self.execute("INSERT INTO blobs (body) VALUES (:body) RETURNING id", body=body))[0]["id"])

    def _execute(self, sql: str, values: Mapping[str, object]) -> list[Row]:
        if sql == "COMMIT" or not self.in_transaction:
            self._check_in_place()
        return self._db.execute(sql, values).fetchall()

    def _cursor(self, sql: str, values: Mapping[str, object]) -> Cursor:
        cursor = self._db.execute(sql, values)
        cursor.row_factory = None
        return cursor

    def _execute_many(self, sql: str, rows: Sequence[Mapping[str, object]]) -> None:
        self._db.executemany(sql, rows)

    def _begin(self, mode: Mode, owner: str) -> None:
        self._check_in_place()
        self._db.execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")

    def _confine(self, owner: str) -> None:
        """SQLite has no row-level security."""

    def _roll_back(self) -> None:
        self._db.rollback()

    def _connect(self) -> None:
        address = f"{self.file.as_uri()}?immutable={self.is_frozen:d}" if self.file else IN_MEMORY
        self._db = sqlite3.connect(address, WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        self._db.row_factory, self._inodes = sqlite3.Row, None
        try:
            version = self._format()
            if not self.is_frozen:
                self._prepare("WAL" if self._mode == "live" else "OFF")
            elif version == 1:
                self._db.executescript(_AS_FORMAT_2)
            if self.file and self._mode == "live":
                self._inodes = _inodes(self.file)
        except BaseException:
            self._db.close()
            raise

    def _check_in_place(self) -> None:
        """SQLite would go on writing to a file that was moved or deleted, where nobody finds the writes again."""
        if not self.file or not self._inodes or (present := _inodes(self.file)) == self._inodes:
            return
        is_moved, was_writing = present[0] != self._inodes[0], self._db.in_transaction
        self._db.rollback()
        if is_moved or present[1] is None:
            # The log is no longer beside the file, so what it holds must go into the file now.
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if is_moved or was_writing:
            raise StoreError(f"{self.name} or its -wal file was moved, replaced or deleted while the store was open")
        self._db.close()
        self._connect()

    def _prepare(self, journal: str) -> None:
        self._retry_while_busy(f"PRAGMA journal_mode = {journal}", WAIT_SECONDS)
        for pragma in ("secure_delete = ON", "foreign_keys = ON", "synchronous = FULL", "temp_store = MEMORY"):
            self._db.execute(f"PRAGMA {pragma}")
        if self._format() < STORE_FORMAT:
            with self.transaction("exclusive"):
                if not self._format():  # another process may have got there first
                    numbers = {"content": "INTEGER", "vectors": "INTEGER"}
                    self._create_schema("sqlite.sql", serial="INTEGER PRIMARY KEY", bytes="BLOB", **numbers)
                    self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._migrate("sqlite")
                self._db.execute(f"PRAGMA user_version = {STORE_FORMAT}")

    def _format(self) -> int:
        """0 for an empty file. Also refuses a file that is not ours, before anything is written to it."""
        application, version, tables = self._db.execute(
            """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
            FROM pragma_application_id, pragma_user_version"""
        ).fetchone()
        if tables and application != _APPLICATION_ID:
            raise StoreError(f"{self.name} is a database, but not a memsys store")
        self._check_format(version)
        return int(version) if tables else 0

    def _retry_while_busy(self, pragma: str, wait: float) -> None:
        """In short tries, because a checkpoint that waits for a reader keeps every writer waiting too."""
        deadline = time.monotonic() + wait
        while not self._succeeds(pragma):
            if time.monotonic() > deadline:
                raise StoreError(f"{self.name}: another program has held the database for {wait:g} s")
            time.sleep(0.02)

    def _succeeds(self, pragma: str) -> bool:
        with self._guarded():
            self._db.execute("PRAGMA busy_timeout = 100")
            try:
                return bool(self._db.execute(pragma).fetchone()[0] != 1)
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise
                return False
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")


def _create(file: Path) -> None:
    """SQLite would delete the log of a store that was moved away, and with it that store's latest writes."""
    log = Path(f"{file}-wal")
    if not file.exists() and log.exists() and log.stat().st_size:
        raise StoreError(
            f"{log} holds the latest writes of a store that is no longer at {file}. Put that store back, "
            "or move this file beside it as NAME-wal; if the store is gone for good, delete this file"
        )
    create_private(file)


def _inodes(file: Path) -> list[int | None]:
    """Of the file and its log."""

    def inode(suffix: str) -> int | None:
        try:
            return os.stat(f"{file}{suffix}").st_ino  # noqa: PTH116 (this runs at every call)
        except FileNotFoundError:
            return None

    return [inode(""), inode("-wal")]
