"""The doctor finds each kind of damage, and mends it."""

import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import day, store_bytes, texts

from memsys import Config, Memory
from memsys.core.clock import now
from memsys.core.records import key_of
from memsys.engine.lifecycle.doctor import Doctor
from memsys.engine.store import journal
from memsys.engine.store.store import Store
from memsys.engine.store.tombstones import Tombstone

CELLO = "I play the cello."


def examine(location, repair=False):
    with closing(Store.open(location)) as store:
        return [(one.check, one.repaired) for one in Doctor(store, Config.load("fast"), repair=repair).examine()]


def lose_vectors(store, key, id):
    store.db.execute("DELETE FROM vectors")


def cut_a_vector(store, key, id):
    store.vectors.replace(key, store.embedders.having("active"), {id: np.ones((1, 100), np.float32) / 10})


def mix_models(store, key, id):
    store.vectors.replace(key, store.embedders.having("active"), {id: np.eye(1, 384, dtype=np.float32)})


def fail_a_deletion(store, key, id):
    store.tombstones.add([Tombstone(key, id, "forget", 0)])


def damage(location, me, how, id):
    with closing(Store.open(location)) as store, store.db.transaction("write", key_of(me.owner)):
        how(store, key_of(me.owner), id)


@pytest.mark.parametrize(
    ("how", "check"),
    [(lose_vectors, "vectors"), (cut_a_vector, "vectors"), (mix_models, "models"), (fail_a_deletion, "deletions")],
)
def test_damage_is_found_and_repaired(store, location, me, how, check):
    id = store.remember(CELLO, me).id
    store.remember("I keep bees.", me)
    assert examine(location) == []
    damage(location, me, how, id)
    assert set(examine(location)) == set(examine(location)) == {(check, False)}
    assert set(examine(location, repair=True)) == {(check, True)}
    assert examine(location) == []
    assert texts(store.recall("Which instrument do I play?", me)) == ([] if check == "deletions" else [CELLO])


def test_vectors_made_in_32_bits_are_the_same_models(me):
    said = [CELLO, "Moro em Braga.", "我上周搬到了上海。", "Run make lint before each push.", "Tea, no sugar.", "ok 42"]
    with Memory.open("memory.db", Config.load("fast").replace({"recall": {"int8_query": False}})) as memory:
        memory.import_(json.dumps(said), me)
    assert examine("memory.db") == []


@pytest.mark.parametrize("how", [lose_vectors, cut_a_vector])
def test_a_damaged_index_rebuilds_itself_with_a_warning(store, location, me, how, caplog):
    damage(location, me, how, store.remember(CELLO, me).id)
    with Memory.open(location, "fast") as memory:
        assert texts(memory.recall("Which instrument do I play?", me)) == [CELLO]
    assert "rebuilding 1 missing or damaged vectors" in caplog.text
    assert examine(location) == []


def test_a_row_deleted_by_another_tool_leaves_orphans_that_are_erased(me, tmp_path):
    with Memory.open("memory.db", "fast") as memory:
        memory.remember("My parrot is called Plumvortex.", me)
    with closing(sqlite3.connect("memory.db")) as db:
        db.executescript("DROP TRIGGER memory_frees_its_blob; DELETE FROM memories")
    Path("memory.db").chmod(0o644)
    assert examine("memory.db", repair=True) == [("orphans", True), ("deletions", True), ("access", True)]
    assert examine("memory.db") == []
    assert b"Plumvortex" not in store_bytes(tmp_path)


def test_a_missed_sweep_is_found(store, location, me):
    store.remember(CELLO, me, at=day(-9), expires=now() - timedelta(hours=23))
    assert examine(location) == []
    store.remember("I keep bees.", me, at=day(-9), expires=now() - timedelta(hours=25))
    assert examine(location, repair=True) == [("expiry", True)]
    assert store.memories(me) == []


@pytest.mark.parametrize(("this_week", "found"), [("Which instrument do I play?", []), ("tax", [("drift", False)])])
def test_drifting_scores_are_found(location, me, monkeypatch, this_week, found):
    monkeypatch.setattr("memsys.engine.lifecycle.doctor._FEWEST_SCORES", 50)
    for days_ago, query in ((20, "Which instrument do I play?"), (0, this_week)):
        monkeypatch.setattr(journal, "now", lambda days=days_ago: now() - timedelta(days))
        with Memory.open(location, "fast") as memory:
            memory.remember(CELLO, me)
            for _ in range(50):
                memory.recall(query, me)
    assert examine(location) == found


def test_finishing_a_sweep_spares_the_current_version(store, location, me):
    old = store.remember("I play the viola.", me).id
    store.correct(old, CELLO, me)
    damage(location, me, lambda opened, key, id: opened.tombstones.add([Tombstone(key, id, "sweep", 0)]), old)
    examine(location, repair=True)
    assert texts(store.memories(me)) == [CELLO]


def test_a_garbled_text_is_reported_and_can_be_erased(fast, me):
    fast.remember(CELLO, me)
    with closing(sqlite3.connect("memory.db")) as db, db:
        db.execute("UPDATE blobs SET body = zeroblob(256) WHERE id IN (SELECT content FROM memories)")
    assert examine("memory.db") == [("file", False)]
    fast.erase(me)
    assert examine("memory.db") == []


def test_an_erase_that_was_killed_is_completed_and_later_writes_are_spared(fast, me, monkeypatch):
    fast.remember(CELLO, me)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Store, "_apply", Mock(side_effect=KeyboardInterrupt))
        fast.erase(me)
    fast.remember("I keep bees.", me)
    assert [examine("memory.db", repair) for repair in (False, True, False)] == [
        [("deletions", False)],
        [("deletions", True)],
        [],
    ]
    assert texts(fast.memories(me)) == ["I keep bees."]
