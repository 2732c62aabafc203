"""The SQLite store."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from memsys.engine.config import ModelSpec
from memsys.engine.errors import ModelError, StoreError
from memsys.engine.records import Owner, Record, Vectors
from memsys.engine.store.rows import columns_of, content_of, record_from

SCHEMA_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"msys")
_WAIT_SECONDS = 60


@dataclass
class Changes:
    """What happened to one owner's memories, or is about to."""

    added: list[tuple[Record, Vectors]] = field(default_factory=list)
    updated: list[Record] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


class SqliteStore:
    """One connection to one file. The caller keeps its threads from using it at the same time."""

    def __init__(self, path: str | os.PathLike[str], embedder: ModelSpec) -> None:
        self._path = os.fspath(path)
        self._embedder = embedder
        with self._errors():
            if self._path != ":memory:":
                _create_private(Path(self._path))
            self._db = sqlite3.connect(self._path, _WAIT_SECONDS, isolation_level=None, check_same_thread=False)
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the write lock, and commit all that happens inside or none of it."""
        with self._transaction("IMMEDIATE"):
            yield

    def revision(self, owner: Owner) -> int:
        with self._errors():
            row = self._db.execute("SELECT revision FROM owners WHERE org = ? AND name = ?", owner).fetchone()
        return int(row[0]) if row else 0

    def changes(self, owner: Owner, since: int) -> tuple[int, Changes]:
        """The owner's revision, and what has changed after `since`. Updated records are listed as added."""
        with self._transaction("DEFERRED"):
            mine = "owner = (SELECT id FROM owners WHERE org = ? AND name = ?) AND {}.revision > ?"
            rows = self._db.execute(
                f"""SELECT memories.*, said.body AS said, embedded.body AS embedded, dimension FROM memories
                JOIN blobs said ON said.id = memories.content
                JOIN vectors ON memory = sequence
                JOIN models ON models.id = model AND models.name = ? AND models.revision = ?
                JOIN blobs embedded ON embedded.id = vectors.content
                WHERE {mine.format("memories")} ORDER BY sequence""",
                (self._embedder.name, self._embedder.revision, *owner, since),
            )
            added = [
                (
                    record_from(row, row["said"], owner),
                    np.frombuffer(row["embedded"], "<f4").reshape(-1, row["dimension"]),
                )
                for row in rows
            ]
            gone = self._db.execute(f"SELECT id FROM tombstones WHERE {mine.format('tombstones')}", (*owner, since))
            return self.revision(owner), Changes(added=added, removed=[row[0] for row in gone])

    def apply(self, owner: Owner, changes: Changes) -> None:
        """Write the changes. Call inside `writing`."""
        owner_id, revision = self._db.execute(
            """INSERT INTO owners (org, name, revision) VALUES (?, ?, 1)
            ON CONFLICT (org, name) DO UPDATE SET revision = revision + 1 RETURNING id, revision""",
            owner,
        ).fetchone()
        stamp = {"owner": owner_id, "revision": revision}
        for record, vectors in changes.added:
            row = columns_of(record) | stamp | {"content": self._append(content_of(record))}
            names = ", ".join(row)
            sequence = self._db.execute(f"INSERT INTO memories ({names}) VALUES (:{', :'.join(row)})", row).lastrowid
            body = self._append(vectors.astype("<f4").tobytes())
            self._db.execute("INSERT INTO vectors VALUES (?, ?, ?)", (sequence, self._model(vectors.shape[1]), body))
        for record in changes.updated:
            row = columns_of(record) | stamp
            settings = ", ".join(f"{name} = :{name}" for name in row)
            self._db.execute(f"UPDATE memories SET {settings} WHERE id = :id AND owner = :owner", row)
        self._erase([stamp | {"id": id} for id in changes.removed])

    def scrub(self) -> None:
        """Empty the write-ahead log, which still holds the old pages of what was erased."""
        self._retry_while_busy("PRAGMA wal_checkpoint(TRUNCATE)")

    def _erase(self, memories: Sequence[dict[str, object]]) -> None:
        mine = "memories.id = :id AND owner = :owner"
        for statement in (
            f"""UPDATE blobs SET body = zeroblob(length(body)) WHERE id IN (
                SELECT content FROM memories WHERE {mine} UNION ALL
                SELECT vectors.content FROM memories JOIN vectors ON memory = sequence WHERE {mine})""",
            f"DELETE FROM memories WHERE {mine}",
            "INSERT OR REPLACE INTO tombstones VALUES (:id, :owner, :revision)",
        ):
            self._db.executemany(statement, memories)

    def _append(self, body: bytes) -> int | None:
        return self._db.execute("INSERT INTO blobs (body) VALUES (?)", (body,)).lastrowid

    def _model(self, dimension: int) -> int:
        self._check_embedder()
        spec = self._embedder
        self._db.execute("INSERT OR IGNORE INTO models VALUES (NULL, ?, ?, ?)", (spec.name, spec.revision, dimension))
        id, known = self._db.execute("SELECT id, dimension FROM models").fetchone()
        if known != dimension:
            raise ModelError(f"{spec.key} gives {dimension} dimensions, but gave this store {known}")
        return int(id)

    def _check_embedder(self) -> None:
        row = self._db.execute("SELECT name || '@' || revision, dimension FROM models").fetchone()
        if row and row[0] != self._embedder.key:
            raise ModelError(
                f"{self._path} holds {row[1]}-dimension vectors from {row[0]}, which cannot be compared with "
                f"those of {self._embedder.key}. Open it with the first model."
            )

    def _prepare(self) -> None:
        self._db.row_factory = sqlite3.Row
        is_new = self._check_format()
        self._retry_while_busy("PRAGMA journal_mode = WAL")
        for pragma in ("secure_delete = ON", "foreign_keys = ON", "synchronous = FULL", "temp_store = MEMORY"):
            self._db.execute(f"PRAGMA {pragma}")
        if is_new:
            with self.writing():
                if self._check_format():  # another process may have got there first
                    for statement in Path(__file__).with_name("schema.sql").read_text("utf-8").split(";\n"):
                        self._db.execute(statement)
                    self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    self._db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
        self._check_embedder()

    def _check_format(self) -> bool:
        """Refuse a file that is not ours, before anything is written to it. True if it is still empty."""
        application, version, tables = self._db.execute(
            """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
            FROM pragma_application_id, pragma_user_version"""
        ).fetchone()
        if tables and application != _APPLICATION_ID:
            raise StoreError(f"{self._path} is a database, but not a memsys store")
        if version > SCHEMA_VERSION:
            raise StoreError(
                f"{self._path} has schema version {version}; this memsys reads up to {SCHEMA_VERSION}. Upgrade memsys."
            )
        return not tables

    def _retry_while_busy(self, pragma: str) -> None:
        """These pragmas can give up at once when another connection holds a lock, whatever the time-out."""
        deadline = time.monotonic() + _WAIT_SECONDS
        with self._errors():
            while time.monotonic() < deadline:
                try:
                    if self._db.execute(pragma).fetchone()[0] != 1:
                        return
                except sqlite3.OperationalError as error:
                    if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                        raise
                time.sleep(0.01)
        raise StoreError(f"{self._path}: another program has held the database for {_WAIT_SECONDS} s")

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[None]:
        with self._errors():
            if self._db.in_transaction:
                yield
                return
            self._db.execute(f"BEGIN {mode}")
            try:
                yield
                self._db.commit()
            except BaseException:
                self._db.rollback()
                raise

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self._path}: {error}") from error


def _create_private(path: Path) -> None:
    """Only its owner may read the file. SQLite gives the log the same mode."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Closing any descriptor of an open database would drop this process's locks on it.
    if not path.exists():
        path.touch(mode=0o600)
