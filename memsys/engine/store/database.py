"""What a store asks of its database. SQL is written once, with `:name` placeholders, for both."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from string import Template
from typing import Any, Literal, Protocol

import numpy as np

from memsys.core.errors import StoreError
from memsys.core.records import Vectors

STORE_FORMAT = 2
WAIT_SECONDS = 60
_BATCH_ROWS = 512

Row = Mapping[str, Any]
Mode = Literal["read", "write", "exclusive"]
"""A snapshot; the only writer of one owner; the only writer of the whole store."""


class Cursor(Protocol):
    def fetchmany(self, size: int, /) -> list[tuple[Any, ...]]: ...


class _Transaction(threading.local):
    is_open = False


class Database(ABC):
    """Threads may share one. A transaction belongs to the thread that began it."""

    name: str
    """Safe to print: it holds no password."""
    address: str
    """Tells this store from a copy of it elsewhere."""
    file: Path | None = None
    is_frozen = False
    """It is only read, as a backup is."""
    driver_errors: tuple[type[Exception], ...]
    among_ids: str
    """SQL that follows a column, and asks whether it is in the JSON list `:ids`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._transaction = _Transaction()

    @contextmanager
    def transaction(self, mode: Mode, owner: str = "") -> Iterator[None]:
        """Commit all that happens inside, or none of it. One inside another is part of it."""
        with self._guarded():
            if self.in_transaction:
                self._confine(owner)
                yield
                return
            self._begin(mode, owner)
            self._transaction.is_open = True
            try:
                yield
                self._execute("COMMIT", {})
            except BaseException:
                self._roll_back()
                raise
            finally:
                self._transaction.is_open = False

    @property
    def in_transaction(self) -> bool:
        """Whether this thread is in one."""
        return self._transaction.is_open

    def execute(self, sql: str, **values: object) -> list[Row]:
        with self._guarded():
            return self._execute(sql, values)

    def batches(self, sql: str, **values: object) -> Iterator[list[tuple[Any, ...]]]:
        """A large result as plain tuples, a few at a time. Call it in a transaction."""
        cursor = self._cursor(sql, values)
        while batch := cursor.fetchmany(_BATCH_ROWS):
            yield batch

    def execute_many(self, sql: str, rows: Sequence[Mapping[str, object]]) -> None:
        if rows:
            with self._guarded():
                self._execute_many(sql, rows)

    @abstractmethod
    def close(self) -> None: ...

    def drop(self) -> None:
        """Delete a store that is a schema. A file is its owner's to delete."""
        raise StoreError(f"{self.name} is no schema")

    @abstractmethod
    def keep(self, content: bytes) -> object:
        """The value to put in a column whose bytes an erasure must destroy."""

    @abstractmethod
    def keep_vectors(self, vectors: Vectors) -> object: ...

    @abstractmethod
    def kept(self, column: str) -> str:
        """SQL that reads what was kept in a column."""

    @abstractmethod
    def kept_vectors(self, column: str) -> str:
        """SQL that reads kept vectors as bytes, one window after another."""

    @abstractmethod
    def window_type(self, dimension: int) -> np.dtype[np.void]:
        """How those bytes lay out one window, whose vector is the field `numbers`."""

    def in_order(self, condition: str) -> str:
        """SQL that follows WHERE, for the memories that meet a condition, in order of arrival."""
        return f"{condition} ORDER BY sequence"

    @abstractmethod
    def scrub(self, wait: float) -> None:
        """Destroy the copies of deleted rows that are within the database's reach."""

    @abstractmethod
    def faults(self, *, repair: bool) -> list[tuple[str, str, bool]]:
        """What only this kind of database can have wrong: the check, what it found, and whether that was mended."""

    @abstractmethod
    def _execute(self, sql: str, values: Mapping[str, object]) -> list[Row]: ...

    @abstractmethod
    def _cursor(self, sql: str, values: Mapping[str, object]) -> Cursor: ...

    @abstractmethod
    def _execute_many(self, sql: str, rows: Sequence[Mapping[str, object]]) -> None: ...

    @abstractmethod
    def _begin(self, mode: Mode, owner: str) -> None: ...

    @abstractmethod
    def _confine(self, owner: str) -> None:
        """Hold the rest of the transaction to another owner's rows, if the database can."""

    @abstractmethod
    def _roll_back(self) -> None: ...

    def _create_schema(self, own_file: str, **types: str) -> None:
        """In format 1, so that new stores and old ones take the same migrations."""
        self._run_script("schema.sql", **types)
        self._run_script(own_file)
        self._execute("INSERT INTO store VALUES (1, 0)", {})

    def _migrate(self, kind: str) -> None:
        """Call it in an exclusive transaction."""
        for version in range(self._execute("SELECT format FROM store", {})[0]["format"] + 1, STORE_FORMAT + 1):
            self._run_script(f"format-{version}.sql")
            self._run_script(f"format-{version}.{kind}.sql")
            self._execute("UPDATE store SET format = :format", {"format": version})

    def _run_script(self, name: str, **types: str) -> None:
        script = Path(__file__).with_name(name).read_text("utf-8")
        for statement in (Template(script).substitute(types) if types else script).split(";\n\n"):
            self._execute(statement, {})

    def _check_format(self, version: int) -> None:
        if version > STORE_FORMAT:
            raise StoreError(
                f"{self.name} has schema version {version}; this memsys reads up to {STORE_FORMAT}. Upgrade memsys."
            )

    def _exclusive_use(self) -> AbstractContextManager[object]:
        """Of a connection; here, of the only one. It is re-entrant."""
        return self._lock

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._exclusive_use():
                yield
        except self.driver_errors as error:
            # Later lines can quote a row.
            raise StoreError(f"{self.name}: {str(error).partition(chr(10))[0]}") from None
