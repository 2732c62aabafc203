"""The threads of one process share a PostgreSQL store without waiting for each other."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from memsys import MemsysError
from memsys.core.records import key_of
from memsys.engine.store import postgres as pool
from memsys.engine.store.store import Store

WHO = "SELECT pg_backend_pid() AS pid, current_setting('memsys.owner', true) AS owner"


def at_once(store, count):
    """Writers of different owners, who are all inside their transactions at the same time."""
    meeting = threading.Barrier(count, timeout=30)

    def write(number):
        with store.writing(("acme", str(number)), "remember"):
            meeting.wait()
            return store.db.execute(WHO)[0]

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(write, range(count)))


def test_each_thread_has_its_own_owner_and_connections_are_reused(url):
    with closing(Store.open(url)) as store:
        first, second = at_once(store, 4), at_once(store, 4)
        assert [row["owner"] for row in first] == [key_of(("acme", str(number))) for number in range(4)]
        assert len({row["pid"] for row in first + second}) == 4
        assert not store.db.execute(WHO)[0]["owner"]


def test_the_wait_for_a_connection_ends(url, me, monkeypatch):
    monkeypatch.setattr(pool, "MAX_CONNECTIONS", 1)
    with closing(Store.open(url)) as store, ThreadPoolExecutor(1) as thread:
        monkeypatch.setattr(pool, "WAIT_SECONDS", 0.01)  # only now: the first connection may take longer to make
        with store.reading(me.owner), pytest.raises(MemsysError, match="have been busy"):
            thread.submit(store.generation).result()
        assert thread.submit(store.generation).result() == 0


def test_every_idle_connection_is_replaced_after_a_restart(server, url):
    with closing(Store.open(url)) as store:
        at_once(store, pool.MAX_CONNECTIONS)
        server.stop()
        server.start()
        assert store.generation() == 0
        assert len(at_once(store, pool.MAX_CONNECTIONS)) == pool.MAX_CONNECTIONS
