"""What only PostgreSQL has. The tests that take `store` or `location` run on it too."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psycopg
import pytest
from helpers import EVERYTHING, everything, save

from memsys import Memory, MemsysError
from memsys.cli import main
from memsys.core.records import key_of
from memsys.engine.store.store import Store


def test_row_level_security_stops_a_query_that_forgets_its_owner(url, me):
    ben = replace(me, user="ben")
    with Memory.open(url, "fast") as memory, closing(Store.open(url)) as store:
        for scope in (me, ben):
            memory.remember("I keep bees.", scope)
        for table in ("memories", "vectors"):
            assert store.db.execute(f"SELECT owner FROM {table}") == []
            with store.reading(me.owner):
                assert store.db.execute(f"SELECT owner FROM {table}") == [{"owner": key_of(me.owner)}]
        with pytest.raises(MemsysError, match="row-level security"), store.db.transaction("write", key_of(me.owner)):
            store.db.execute("UPDATE vectors SET owner = :other", other=key_of(ben.owner))


def test_a_role_that_bypasses_it_is_reported(server, url, caplog, capsys):
    assert main(["doctor", "--store", url.replace(server.url(), server.url("admin"))]) == 1
    assert "row-level security does not bind it" in caplog.text
    assert capsys.readouterr().out.startswith("access:")


def test_it_reconnects_after_the_server_crashes(server, url, me):
    with Memory.open(url, "fast") as memory:
        id = memory.remember("I keep bees.", me).id
        for call in (lambda: memory.remember("I play the cello.", me), lambda: memory.forget(id, me)):
            server.stop("immediate")
            server.start()
            call()
        assert everything(memory, me) == ["I play the cello."]
    with pytest.raises(MemsysError, match="closed"):
        memory.memories(me)


def test_a_newer_store_is_refused(url):
    with closing(Store.open(url)) as store:
        store.db.execute("UPDATE store SET format = 99")
    with pytest.raises(MemsysError, match="schema version 99"):
        Memory.open(url)


@pytest.mark.parametrize("password", ["plumvortex", "plum%vortex", "a@plumvortex", "a/plumvortex"])
def test_no_error_shows_the_password(tmp_path, capsys, password):
    assert main(["list", "--store", f"postgresql://app:{password}@/db?host={tmp_path}"]) == 2
    message = capsys.readouterr().err
    assert message.startswith("memsys: ")
    assert "vortex" not in message


def test_an_evaluation_gives_the_same_measures_and_leaves_nothing(server):
    for name, more in (("sqlite", []), ("postgresql", ["--database", server.url()])):
        assert main(["eval", "--dataset", save(EVERYTHING), "--config", "fast", "--out", name, *more]) == 0
    first, second = (json.loads(Path(name, "metrics.json").read_text()) for name in ("sqlite", "postgresql"))
    assert (second["measures"], second["failed_calls"]) == (first["measures"], 0)
    with psycopg.connect(server.url()) as db:
        assert db.execute("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'memsys_eval%'").fetchall() == []
