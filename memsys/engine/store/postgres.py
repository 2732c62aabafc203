"""A store in one schema of a PostgreSQL database with pgvector, which many machines can share."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import psycopg
from pgvector import Vector
from pgvector.psycopg import register_vector
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from psycopg.sql import SQL, Identifier
from psycopg_pool import ConnectionPool, PoolTimeout

from memsys.core.errors import StoreError
from memsys.core.locations import split_schema
from memsys.core.records import Vectors
from memsys.engine.store.database import STORE_FORMAT, WAIT_SECONDS, Cursor, Database, Mode, Row

Result = TypeVar("Result")

Connection = psycopg.Connection[Any]
MAX_CONNECTIONS = 8
_POOL_SECONDS = 0.5
_ARRAY_HEADER_BYTES = 20
_RECONNECT_PAUSES = (0, 0.2, 0.5, 1, 3)
_CONNECTION = {
    "connect_timeout": "10",
    "application_name": "memsys",
    "keepalives_idle": "30",
    "client_encoding": "UTF8",
}
_UNCONFINED = "this role is a superuser or has BYPASSRLS, so row-level security does not bind it"


class _ThreadState(threading.local):
    owner = ""
    is_using = False
    connection: Connection | None = None


class Postgres(Database):
    driver_errors = (psycopg.Error,)
    among_ids = "= ANY(ARRAY(SELECT json_array_elements_text(CAST(:ids AS json))))"

    def __init__(self, url: str) -> None:
        super().__init__()
        plain, self._schema = split_schema(url)
        self._options: dict[str, Any] = _CONNECTION | _parsed(plain) | {"autocommit": True}
        self.name = f"postgresql://{self._options.get('host', '')}/{self._options.get('dbname', '')}"
        self.address = f"{self.name} {self._options.get('port', '')} {self._schema}"
        self._thread = _ThreadState()
        self._pool = ConnectionPool(
            kwargs=self._options, min_size=0, max_size=MAX_CONNECTIONS, configure=self._configure, open=True
        )
        try:
            with self._guarded():
                self._prepare()
        except BaseException:
            self._pool.close()
            raise

    def close(self) -> None:
        self._pool.close()

    def drop(self) -> None:
        """Delete the whole store."""
        self.execute(f'DROP SCHEMA "{self._schema}" CASCADE')

    def keep(self, content: bytes) -> object:
        return content

    def keep_vectors(self, vectors: Vectors) -> object:
        return [Vector(window) for window in vectors]

    def kept(self, column: str) -> str:
        return column

    def kept_vectors(self, column: str) -> str:
        return f"substr(array_send({column}), {_ARRAY_HEADER_BYTES + 1})"

    def window_type(self, dimension: int) -> np.dtype[np.void]:
        """An array's element and a vector, as the wire protocol has them, each start with their size."""
        return np.dtype([("sizes", "V8"), ("numbers", ">f4", (dimension,))])

    def scrub(self, wait: float) -> None:
        """Dead rows, the server's log and its replicas are beyond a client's reach."""

    def faults(self, *, repair: bool) -> list[tuple[str, str, bool]]:
        unforced = self.execute(
            """SELECT relname FROM pg_class
            WHERE oid IN (SELECT to_regclass(unnest(ARRAY['memories', 'vectors', 'flags', 'questions'])))
            AND NOT (relrowsecurity AND relforcerowsecurity)"""
        )
        for row in unforced if repair else ():
            self.execute(f"ALTER TABLE {row['relname']} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
        found = [("access", f"row-level security is off for {row['relname']}", repair) for row in unforced]
        if self._is_unconfined():
            found.append(("access", _UNCONFINED, False))
        return found

    def _execute(self, sql: str, values: Mapping[str, object]) -> list[Row]:
        def run() -> list[Row]:
            cursor = self._db.cursor(binary=True, row_factory=dict_row).execute(_with_placeholders(sql), values)
            return list(cursor.fetchall()) if cursor.description else []

        # Only what cannot have taken effect is tried again.
        return self._reconnecting(run) if not self.in_transaction and sql.startswith("SELECT") else run()

    def _cursor(self, sql: str, values: Mapping[str, object]) -> Cursor:
        return self._db.cursor(binary=True).execute(_with_placeholders(sql), values)

    def _execute_many(self, sql: str, rows: Sequence[Mapping[str, object]]) -> None:
        if len(rows) == 1:  # a pipeline costs more than it saves
            self._execute(sql, rows[0])
        else:
            self._db.cursor().executemany(_with_placeholders(sql), rows)

    def _begin(self, mode: Mode, owner: str) -> None:
        begin = {
            "read": "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT {confine}",
            "write": "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT {confine}, pg_advisory_xact_lock_shared({store});"
            "SELECT pg_advisory_xact_lock({owner})",
            "exclusive": "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT {confine}, pg_advisory_xact_lock({store})",
        }[mode]
        statement = SQL(begin).format(
            confine=SQL("set_config('memsys.owner', {}, true)").format(owner),
            store=SQL("hashtextextended({}, 0)").format(f"memsys {self._schema}"),
            owner=SQL("hashtextextended({}, 0)").format(f"memsys {self._schema} {owner}"),
        )
        try:
            self._reconnecting(lambda: self._db.execute(statement, prepare=False))
        except BaseException:
            self._roll_back()
            raise
        self._thread.owner = owner

    def _confine(self, owner: str) -> None:
        if owner and owner != self._thread.owner:
            self._execute("SELECT set_config('memsys.owner', :owner, true)", {"owner": owner})
            self._thread.owner = owner

    def _roll_back(self) -> None:
        # The server undoes the work of a lost connection.
        if self._is_connected:
            with suppress(psycopg.OperationalError):
                self._db.rollback()

    @contextmanager
    def _exclusive_use(self) -> Iterator[None]:
        was_using, self._thread.is_using = self._thread.is_using, True
        try:
            yield
        finally:
            if not was_using:
                self._thread.is_using = False
                self._release()

    @property
    def _db(self) -> Connection:
        deadline = time.monotonic() + WAIT_SECONDS
        while self._thread.connection is None:
            try:
                self._thread.connection = self._pool.getconn(min(_POOL_SECONDS, WAIT_SECONDS))
            except PoolTimeout:
                psycopg.connect(**self._options).close()  # the pool does not say why it cannot connect
                if time.monotonic() > deadline:
                    raise StoreError(f"{self.name}: all connections have been busy for {WAIT_SECONDS} s") from None
        return self._thread.connection

    @property
    def _is_connected(self) -> bool:
        return self._thread.connection is not None and not self._thread.connection.closed

    def _release(self) -> None:
        if (connection := self._thread.connection) is not None:
            self._thread.connection = None
            self._pool.putconn(connection)

    def _reconnecting(self, action: Callable[[], Result]) -> Result:
        for pause in _RECONNECT_PAUSES:
            try:
                return action()
            except psycopg.OperationalError:
                if self._is_connected or self._pool.closed:
                    raise
            self._release()
            self._pool.drain()  # what broke one connection has most likely broken the idle ones too
            time.sleep(pause)
        return action()

    def _configure(self, db: Connection) -> None:
        db.execute(SQL("SET lock_timeout = {}; SET client_min_messages = warning").format(f"{WAIT_SECONDS}s"))
        self._find_tables_and_vectors(db)

    def _find_tables_and_vectors(self, db: Connection) -> None:
        """The extension may lie in any schema, or be still to come."""
        homes = db.execute(
            "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'vector'"
        ).fetchall()
        path = SQL(", ").join(map(Identifier, [self._schema, *(home for (home,) in homes)]))
        db.execute(SQL("SET search_path = {}").format(path))
        if homes:
            register_vector(db)

    def _prepare(self) -> None:
        if self._db.info.parameter_status("server_encoding") != "UTF8":
            raise StoreError(f"{self.name}: the database's encoding must be UTF8")
        if self._format() < STORE_FORMAT:
            with self.transaction("exclusive"):
                if not self._format():  # another machine may have got there first
                    self._create()
                self._migrate("postgres")
        self._find_tables_and_vectors(self._db)  # another machine may have added the extension meanwhile
        if self._is_unconfined():
            logging.getLogger("memsys").warning("%s: %s", self.name, _UNCONFINED)

    def _create(self) -> None:
        try:
            self._db.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        except psycopg.DatabaseError:
            raise StoreError(f"{self.name}: install pgvector, and have a superuser CREATE EXTENSION vector") from None
        if not self.execute("SELECT 1 FROM pg_namespace WHERE nspname = :schema", schema=self._schema):
            self._db.execute(SQL("CREATE SCHEMA {}").format(Identifier(self._schema)))
        self._find_tables_and_vectors(self._db)
        serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
        self._create_schema("postgres.sql", serial=serial, bytes="BYTEA", content="BYTEA", vectors="vector[]")

    def _format(self) -> int:
        """0 for an empty schema. Also refuses a schema that is not ours, before anything is written to it."""
        rows = self.execute("SELECT tablename FROM pg_tables WHERE schemaname = :schema", schema=self._schema)
        tables = {row["tablename"] for row in rows}
        if tables and not {"store", "memories", "tombstones"} <= tables:
            raise StoreError(f"{self.name}: schema {self._schema} has tables, but is not a memsys store")
        version: int = self.execute("SELECT format FROM store")[0]["format"] if tables else 0
        self._check_format(version)
        return version

    def _is_unconfined(self) -> bool:
        return bool(self.execute("SELECT 1 FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolbypassrls)"))


def _parsed(url: str) -> dict[str, Any]:
    # A stray "@" or "/" would make part of the password look like the host or database, and so reach a message.
    authority, _, rest = url.partition("://")[2].partition("/")
    if authority.count("@") <= 1 and "@" not in rest.partition("?")[0]:
        with suppress(psycopg.Error):
            return conninfo_to_dict(url)
    raise StoreError("the store's URL is not valid; percent-encode any punctuation in its password")


@lru_cache(maxsize=256)
def _with_placeholders(sql: str) -> bytes:
    return re.sub(r"(?<!:):([a-z]\w*)", r"%(\1)s", sql).encode()
