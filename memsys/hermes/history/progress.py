"""What an import of Hermes' history must know from one run to the next. It holds salted digests, and no text."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from memsys.core.errors import StoreError
from memsys.core.files import create_private
from memsys.core.records import Owner, Scope, key_of

PROGRESS_FORMAT = 1

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS noted (session TEXT PRIMARY KEY, owner TEXT);
CREATE TABLE IF NOT EXISTS imported (session TEXT PRIMARY KEY, owner TEXT NOT NULL, revision TEXT);
CREATE TABLE IF NOT EXISTS turns (session TEXT, digest TEXT, id TEXT NOT NULL, PRIMARY KEY (session, digest));
CREATE TABLE IF NOT EXISTS forgotten (owner TEXT, length INTEGER, digest TEXT, PRIMARY KEY (owner, length, digest));
CREATE TABLE IF NOT EXISTS salt AS SELECT hex(randomblob(16)) AS value;
PRAGMA user_version = {PROGRESS_FORMAT};
COMMIT;
"""
# Filled from the store, so a file that lacks it is of the same format.
_WATCHED = "CREATE TABLE IF NOT EXISTS watched (owner TEXT, key TEXT, trace TEXT NOT NULL, PRIMARY KEY (owner, key))"


class Progress:
    """Each call has a connection of its own, so threads and processes may share the file."""

    def __init__(self, home: Path) -> None:
        self._path = Path(home, "memsys", "history-progress.db")

    def exists(self) -> bool:
        return self._path.exists()

    def salt(self) -> str:
        """This file's own, so that no table made elsewhere reveals a text, and no two homes can be matched."""
        return str(self._execute("SELECT value FROM salt")[0][0])

    def note(self, session: str, scope: Scope) -> None:
        """A session that two people claim is neither's, for good."""
        on_conflict = "ON CONFLICT (session) DO UPDATE SET owner = NULL WHERE owner != excluded.owner"
        self._execute(f"INSERT INTO noted VALUES (?, ?) {on_conflict}", session, _encoded(scope))

    def noted(self) -> dict[str, Scope | None]:
        return {id: _decoded(owner, id) if owner else None for id, owner in self._execute("SELECT * FROM noted")}

    def imported(self) -> dict[str, tuple[Scope, str | None]]:
        """Whom each session went to, and its revision if all of it did."""
        return {id: (_decoded(owner, id), revision) for id, owner, revision in self._execute("SELECT * FROM imported")}

    def mark(self, session: str, scope: Scope, revision: str | None) -> None:
        self._execute("REPLACE INTO imported VALUES (?, ?, ?)", session, _encoded(scope), revision)

    def drop(self, session: str) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM imported WHERE session = ?", (session,))
            db.execute("DELETE FROM turns WHERE session = ?", (session,))

    def turns(self, session: str) -> dict[str, str]:
        """Ids by digest of the messages that were offered to the store, whether or not it has them now."""
        return dict(self._execute("SELECT digest, id FROM turns WHERE session = ?", session))

    def add_turns(self, session: str, ids: Mapping[str, str]) -> None:
        with self._transaction() as db:
            db.executemany("REPLACE INTO turns VALUES (?, ?, ?)", [(session, *pair) for pair in ids.items()])

    def drop_turn(self, session: str, key: str) -> None:
        self._execute("DELETE FROM turns WHERE session = ? AND digest = ?", session, key)

    def forgotten(self, scope: Scope) -> set[tuple[int, str]]:
        return set(self._execute("SELECT length, digest FROM forgotten WHERE owner = ?", key_of(scope.owner)))

    def add_forgotten(self, scope: Scope, marks: Iterable[tuple[int, str]]) -> None:
        with self._transaction() as db:
            db.executemany("REPLACE INTO forgotten VALUES (?, ?, ?)", [(key_of(scope.owner), *mark) for mark in marks])

    def owners(self) -> set[Owner]:
        """Of all sessions and traces."""
        sql = "SELECT owner FROM noted UNION SELECT owner FROM imported UNION SELECT DISTINCT owner FROM watched"
        return {_decoded(owner, None).owner for [owner] in self._execute(sql) if owner}

    def sessions(self, owner: Owner) -> list[str]:
        sql = "SELECT session FROM noted WHERE owner = ? UNION SELECT session FROM imported WHERE owner = ?"
        return [session for [session] in self._execute(sql, _whole(owner), _whole(owner))]

    def watched(self, owner: Owner) -> dict[str, str]:
        return dict(self._execute("SELECT key, trace FROM watched WHERE owner = ?", _whole(owner)))

    def watched_among(self, owner: Owner, keys: list[str]) -> set[str]:
        sql = "SELECT key FROM watched WHERE owner = ? AND key IN (SELECT value FROM json_each(?))"
        return {key for [key] in self._execute(sql, _whole(owner), json.dumps(keys))}

    def watch(self, owner: Owner, added: Mapping[str, str], dropped: Iterable[str] = ()) -> None:
        with self._transaction() as db:
            db.executemany("REPLACE INTO watched VALUES (?, ?, ?)", [(_whole(owner), *pair) for pair in added.items()])
            db.executemany("DELETE FROM watched WHERE owner = ? AND key = ?", [(_whole(owner), key) for key in dropped])

    def _execute(self, sql: str, *values: object) -> list[Any]:
        with self._transaction() as db:
            return db.execute(sql, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            create_private(self._path)
            with closing(sqlite3.connect(self._path, timeout=60)) as db, db:
                db.execute("PRAGMA secure_delete = ON")
                [version] = db.execute("PRAGMA user_version").fetchone()
                if version > PROGRESS_FORMAT:
                    raise StoreError(f"{self._path} has format {version}; this memsys reads format {PROGRESS_FORMAT}")
                if not version:
                    db.executescript(_SCHEMA)
                db.execute(_WATCHED)
                yield db
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self._path}: {error}") from None


def _encoded(scope: Scope) -> str:
    return json.dumps([scope.org, scope.user, scope.project])


def _whole(owner: Owner) -> str:
    return json.dumps([*owner, None])


def _decoded(owner: str, session: str | None) -> Scope:
    org, user, project = json.loads(owner)
    return Scope(org=org, user=user, project=project, session=session)
