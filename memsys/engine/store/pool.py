"""Connections to PostgreSQL, opened when needed and lent to one thread at a time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from memsys.engine.store.database import WAIT_SECONDS

MAX_CONNECTIONS = 8

Connection = psycopg.Connection[Any]


class _Loan(threading.local):
    is_open = False
    connection: Connection | None = None


class Pool:
    """Unlike psycopg_pool it runs no threads, and a failure to connect reaches the caller with its cause."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._free = threading.Semaphore(MAX_CONNECTIONS)
        self._lock = threading.Lock()
        self._idle: list[Connection] = []
        self._loan = _Loan()
        self._is_closed = False

    @contextmanager
    def lending(self) -> Iterator[None]:
        """Inside, `connection` is this thread's alone."""
        if self._loan.is_open:
            yield
            return
        if not self._free.acquire(timeout=WAIT_SECONDS):
            raise psycopg.OperationalError(f"all {MAX_CONNECTIONS} connections have been busy for {WAIT_SECONDS} s")
        try:
            self._loan.is_open = True
            yield
        finally:
            self._take_back()
            self._loan.is_open = False
            self._free.release()

    @property
    def connection(self) -> Connection:
        if self._loan.connection is None:
            with self._lock:
                if self._is_closed:
                    raise psycopg.InterfaceError("the store is closed")
                spare = self._idle.pop() if self._idle else None
            self._loan.connection = spare or self._connect()
        return self._loan.connection

    @property
    def is_connected(self) -> bool:
        return self._loan.connection is not None and not self._loan.connection.closed

    def start_afresh(self) -> None:
        """What broke one connection has most likely broken the idle ones too."""
        self._take_back()
        self._close_idle()

    def close(self) -> None:
        """A connection that is on loan is closed when it comes back."""
        self._is_closed = True
        self._close_idle()

    def _take_back(self) -> None:
        connection, self._loan.connection = self._loan.connection, None
        if connection is None:
            return
        with self._lock:
            if self._is_closed or connection.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                connection.close()
            else:
                self._idle.append(connection)

    def _close_idle(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()
