"""A store in one schema of a PostgreSQL database with pgvector, which many machines can share."""

import logging
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import psycopg
from pgvector import Vector
from pgvector.psycopg import register_vector
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from psycopg.sql import SQL, Identifier

from memsys.engine.errors import StoreError
from memsys.engine.records import Vectors
from memsys.engine.store.database import WAIT_SECONDS, Database, Mode, Row

Result = TypeVar("Result")

_SCHEMA_OPTION = re.compile(r"(?<=[?&])schema=([^&]*)&?")
_RECONNECT_PAUSES = (0, 0.2, 0.5, 1, 2, 4)
_CONNECTION = {
    "connect_timeout": "10",
    "application_name": "memsys",
    "keepalives_idle": "30",
    "client_encoding": "UTF8",
}
_UNCONFINED = "this role is a superuser or has BYPASSRLS, so row-level security does not bind it"


class Postgres(Database):
    driver_errors = (psycopg.Error,)

    def __init__(self, url: str) -> None:
        super().__init__()
        self._schema = ["memsys", *_SCHEMA_OPTION.findall(url)][-1]
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", self._schema):
            raise StoreError("schema= in the store's URL must be lower-case letters, digits and underscores")
        self._options: dict[str, Any] = _CONNECTION | _parsed(_SCHEMA_OPTION.sub("", url).rstrip("?&"))
        self.name = f"postgresql://{self._options.get('host', '')}/{self._options.get('dbname', '')}"
        self._is_closed = False
        self._owner = ""
        with self._guarded():
            self._db = self._connect()
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._db.close()

    def drop(self) -> None:
        """Delete the whole store."""
        self.execute(f'DROP SCHEMA "{self._schema}" CASCADE')

    def keep(self, content: bytes) -> object:
        return content

    def keep_vectors(self, vectors: Vectors) -> object:
        return [Vector(window) for window in vectors]

    def content(self, table: str) -> str:
        return f"{table}.content"

    def numbers(self, content: Any) -> Vectors:
        return np.concatenate([np.empty(0, np.float32), *(window.to_numpy() for window in content)])

    def scrub(self, wait: float) -> None:
        """Dead rows, the server's log and its replicas are beyond a client's reach."""

    def faults(self, *, repair: bool) -> list[tuple[str, str, bool]]:
        unforced = self.execute(
            """SELECT relname FROM pg_class WHERE oid IN (to_regclass('memories'), to_regclass('vectors'))
            AND NOT (relrowsecurity AND relforcerowsecurity)"""
        )
        for row in unforced if repair else ():
            self.execute(f"ALTER TABLE {row['relname']} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
        found = [("access", f"row-level security is off for {row['relname']}", repair) for row in unforced]
        return found + [("access", _UNCONFINED, False)] * self._is_unconfined()

    def _execute(self, sql: str, values: Mapping[str, object]) -> list[Row]:
        def run() -> list[Row]:
            cursor = self._db.cursor(binary=True, row_factory=dict_row).execute(_with_placeholders(sql), values)
            return list(cursor.fetchall()) if cursor.description else []

        # Only what cannot have taken effect is tried again.
        return self._reconnecting(run) if self._mode is None and sql.startswith("SELECT") else run()

    def _execute_many(self, sql: str, rows: Sequence[Mapping[str, object]]) -> None:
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
        self._owner = owner

    def _confine(self, owner: str) -> None:
        if owner and owner != self._owner:
            self._execute("SELECT set_config('memsys.owner', :owner, true)", {"owner": owner})
            self._owner = owner

    def _roll_back(self) -> None:
        with suppress(psycopg.OperationalError):  # the server undoes the work of a lost connection
            self._db.rollback()

    def _reconnecting(self, action: Callable[[], Result]) -> Result:
        for pause in _RECONNECT_PAUSES:
            try:
                return action()
            except psycopg.OperationalError:
                if self._is_closed or not self._db.closed:
                    raise
            time.sleep(pause)
            with suppress(psycopg.OperationalError):
                self._db = self._connect()
                self._use_vectors()
        return action()

    def _connect(self) -> psycopg.Connection[Any]:
        db = psycopg.connect(autocommit=True, **self._options)
        settings = "SET lock_timeout = {}; SET client_min_messages = warning; SET search_path = {}"
        db.execute(SQL(settings).format(f"{WAIT_SECONDS}s", Identifier(self._schema)))
        return db

    def _use_vectors(self) -> None:
        """The extension may lie in any schema."""
        home = self._db.execute(
            "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'vector'"
        ).fetchall()[0][0]
        self._db.execute(SQL("SET search_path = {}, {}").format(Identifier(self._schema), Identifier(home)))
        register_vector(self._db)

    def _prepare(self) -> None:
        if self._db.info.parameter_status("server_encoding") != "UTF8":
            raise StoreError(f"{self.name}: the database's encoding must be UTF8")
        if self._is_empty():
            with self.transaction("exclusive"):
                if self._is_empty():  # another machine may have got there first
                    self._create()
        self._use_vectors()
        if self._is_unconfined():
            logging.getLogger("memsys").warning("%s: %s", self.name, _UNCONFINED)

    def _create(self) -> None:
        try:
            self._db.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        except psycopg.DatabaseError:
            raise StoreError(f"{self.name}: install pgvector, and have a superuser CREATE EXTENSION vector") from None
        if not self.execute("SELECT 1 FROM pg_namespace WHERE nspname = :schema", schema=self._schema):
            self._db.execute(SQL("CREATE SCHEMA {}").format(Identifier(self._schema)))
        self._use_vectors()
        serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
        self._create_schema("postgres.sql", serial=serial, bytes="BYTEA", content="BYTEA", vectors="vector[]")

    def _is_empty(self) -> bool:
        """Also refuses a schema that is not ours, before anything is written to it."""
        rows = self.execute("SELECT tablename FROM pg_tables WHERE schemaname = :schema", schema=self._schema)
        tables = {row["tablename"] for row in rows}
        if tables and not {"store", "memories", "tombstones"} <= tables:
            raise StoreError(f"{self.name}: schema {self._schema} has tables, but is not a memsys store")
        if tables:
            self._check_format(self.execute("SELECT format FROM store")[0]["format"])
        return not tables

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
