"""Backup, restore, the ledger and moving a store."""

import json
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import day, everything, store_bytes, texts

from memsys import Memory, MemsysError, StoreError
from memsys.cli import main
from memsys.engine.store.tombstones import read_ledger

PARROT = "My parrot is called Plumvortex."


def test_restore_undoes_writes_but_never_a_forget_and_other_handles_follow(store, location, me):
    ben = replace(me, user="ben")
    parrot = store.remember(PARROT, me).id
    bees = store.remember("I keep bees.", me).id
    store.remember("I live in Braga.", ben)
    before = store.memories(me)
    store.backup("monday.bak")
    assert b"Plumv" in store_bytes(location)
    store.forget(store.correct(parrot, "My parrot is called Plumvertex.", me).id, me)
    store.correct(bees, "I keep goats.", me)
    store.erase(ben)
    with Memory.open(location, "fast") as other:
        assert everything(other, me) == ["I keep goats."]
        store.restore("monday.bak")
        assert (everything(other, me), everything(other, ben)) == (["I keep bees."], [])
    assert store.memories(me) == before[1:]
    assert b"Plumv" not in store_bytes(location)
    assert Path("monday.bak").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("kept", ["sidecar", "command", "later backup"])
def test_a_ledger_keeps_the_forgotten_out_on_a_new_machine(fast, location, me, kept):
    parrot = fast.remember(PARROT, me).id
    fast.remember("I keep bees.", me)
    fast.backup("monday.bak")
    fast.forget(parrot, me)
    if kept == "sidecar":
        shutil.copy("memory.db.ledger", "kept")
    elif kept == "command":
        assert main(["ledger", "kept"]) == 0
    else:
        fast.backup("kept")
    assert b"plumv" not in Path("kept").read_bytes().lower()
    elsewhere = location.replace("memory.db", "new/memory.db")
    with Memory.open(elsewhere, "fast") as new:
        new.restore("monday.bak", ledger="kept")
        assert everything(new, me) == ["I keep bees."]
        new.restore("monday.bak")
        assert everything(new, me) == ["I keep bees."]
    assert b"Plumv" not in store_bytes(elsewhere)


def test_the_ledger_outlives_the_stores_file(me):
    with Memory.open("memory.db", "fast") as memory:
        id = memory.remember(PARROT, me).id
        memory.remember("I keep bees.", me)
        memory.backup("monday.bak")
        memory.forget(id, me)
    Path("memory.db").unlink()
    with Memory.open("memory.db", "fast") as memory:
        memory.restore("monday.bak")
        assert texts(memory.memories(me)) == ["I keep bees."]


def test_an_erasure_reaches_what_only_a_backup_held(store, me):
    store.backup("empty.bak")
    store.remember(PARROT, me)
    store.backup("full.bak")
    store.restore("empty.bak")
    store.erase(me)
    store.restore("full.bak")
    assert store.memories(me) == []
    store.remember("I keep bees.", me)
    store.backup("later.bak")
    store.restore("later.bak")
    assert everything(store, me) == ["I keep bees."]


def test_a_backup_is_consistent_under_writes(store, me):
    id, stop = store.remember("My locker number is 100.", me, at=day(0)).id, threading.Event()

    def keep_correcting():
        for number in range(101, 10_000):
            if stop.is_set():
                return
            store.correct(id, f"My locker number is {number}.", me)

    writer = threading.Thread(target=keep_correcting)
    writer.start()
    for number in range(12):
        store.backup(f"{number}.bak")
    stop.set()
    writer.join()
    sizes = set()
    for number in range(12):
        store.restore(f"{number}.bak")
        states = [record.state for record in store.memories(me)]
        assert states == ["corrected"] * (len(states) - 1) + ["active"]
        sizes.add(len(states))
    assert len(sizes) > 1


def test_a_damaged_backup_or_ledger_is_refused_and_nothing_changes(store, me):
    store.remember(PARROT, me)
    store.backup("good.bak")
    store.remember("I keep bees.", me)
    good = Path("good.bak").read_bytes()
    flipped = [good[:n] + bytes([good[n] ^ 1]) + good[n + 1 :] for n in (*range(0, len(good), 9973), len(good) - 35)]
    for damaged in (b"", b"not a backup", good[: len(good) // 2], good.replace(b"Plum", b"Slum"), *flipped):
        Path("bad.bak").write_bytes(damaged)
        with pytest.raises(MemsysError, match="damaged"):
            store.restore("bad.bak")
    for ledger, message in ((b'{"memsys_ledger": 1}\n{"owner"\n', "line 2"), (b"id\n", "not a memsys"), (b"", "empty")):
        Path("bad.ledger").write_bytes(ledger)
        with pytest.raises(MemsysError, match=message):
            store.restore("good.bak", ledger="bad.ledger")
    for missing in ({"path": "none.bak"}, {"path": "good.bak", "ledger": "none.ledger"}):
        with pytest.raises(MemsysError, match="No such file"):
            store.restore(**missing)
    assert texts(store.memories(me)) == [PARROT, "I keep bees."]


def test_a_line_that_a_crash_cut_short_does_not_spoil_the_ledger(fast, me):
    ids = [fast.remember(text, me).id for text in (PARROT, "I keep bees.", "I play the cello.")]
    fast.backup("monday.bak")
    fast.forget(ids[0], me)
    with Path("memory.db.ledger").open("ab") as ledger:
        ledger.write(b'{"owner":"ab')
    fast.forget(ids[1], me)
    with Memory.open("new.db", "fast") as new:
        new.restore("monday.bak", ledger="memory.db.ledger")
        assert texts(new.memories(me)) == ["I play the cello."]


@pytest.mark.parametrize("name", ["memory.db", "memory.db.ledger"])
def test_a_backup_never_overwrites_the_store(fast, me, name):
    with pytest.raises(MemsysError, match="is a store"):
        fast.backup(name)


def test_a_store_moves_to_postgresql_whole(fast, url, me):
    old = fast.remember("I live in Lisbon.", me, at=day(0)).id
    fast.remember("I moved to Porto.", me, at=day(1))
    parrot = fast.remember(PARROT, replace(me, user="ben")).id
    fast.backup("monday.bak")
    fast.forget(parrot, replace(me, user="ben"))
    assert [main(["move", url]) for _ in range(2)] == [0, 2]
    with Memory.open(url, "fast") as moved:
        assert moved.history(old, me) == fast.memories(me)
        assert moved.recall("Where do I live?", me, at=day(2)) == fast.recall("Where do I live?", me, at=day(2))
        assert moved.model_calls == 1
        moved.restore("monday.bak")
        assert moved.memories(replace(me, user="ben")) == []


def test_a_ledger_that_is_named_later_gets_the_earlier_erasures(fast, me):
    ids = [fast.remember(text, me).id for text in (PARROT, "I keep bees.")]
    fast.backup("monday.bak")
    fast.forget(ids[0], me)
    with Memory.open("memory.db", fast.config.replace({"ledger": "safe/ledger"})) as memory:
        memory.forget(ids[1], me)
        with pytest.raises(MemsysError, match="is a store"):
            memory.backup("safe/ledger")
    with Memory.open("new.db", "fast") as new:
        new.restore("monday.bak", ledger="safe/ledger")
        assert new.memories(me) == []


def test_looking_into_a_backup_does_not_spoil_it(fast, me):
    fast.forget(fast.remember(PARROT, me).id, me)
    fast.remember("I keep bees.", me)
    fast.backup("monday.bak")
    with Memory.open("monday.bak", "fast") as copy:
        assert everything(copy, me) == ["I keep bees."]
    assert main(["ledger", "monday.bak"]) == 2
    fast.restore("monday.bak")


@pytest.mark.parametrize("target", ["other.db", "other.db-wal", "other.db.ledger"])
@pytest.mark.parametrize("command", ["backup", "export"])
def test_another_store_is_never_overwritten(fast, me, command, target):
    with Memory.open("other.db", "fast") as other:
        other.forget(other.remember("I play the cello.", me).id, me)
        other.remember("I keep bees.", me)
    before = {path: path.read_bytes() for path in Path().glob("other.db*")}
    assert main([command, target]) == 2
    assert {path: path.read_bytes() for path in Path().glob("other.db*")} == before
    assert main([command, "mine"]) == main([command, "mine"]) == 0


def test_a_restore_that_cannot_know_what_was_forgotten_is_refused(fast, location, me, tmp_path):
    location = location.replace("memory.db", "new.db")
    first, second = (fast.remember(text, me).id for text in ("I play the cello.", "I keep bees."))
    fast.backup("early.bak")
    shutil.copy("memory.db.ledger", "early.ledger")
    fast.forget(first, me)
    fast.backup("late.bak")
    fast.forget(second, me)
    with Memory.open(location, "fast") as new:
        new.forget(new.remember("I drive a red van.", me).id, me)
        with pytest.raises(MemsysError, match="no ledger"):
            new.restore("late.bak")
        with pytest.raises(MemsysError, match="older than this backup"):
            new.restore("late.bak", ledger="early.ledger")
        assert new.memories(me) == []
        assert main(["restore", "late.bak", "--no-ledger", "--store", location]) == 0
        assert texts(new.memories(me)) == ["I keep bees."]


def test_a_ledger_that_was_left_in_place_will_do_even_if_nothing_was_forgotten(me):
    with Memory.open("memory.db", "fast") as memory:
        memory.remember("I keep bees.", me)
        memory.backup("monday.bak")
    Path("memory.db").unlink()
    with Memory.open("memory.db", "fast") as memory:
        assert memory.restore("monday.bak") is None
        assert texts(memory.memories(me)) == ["I keep bees."]


def test_a_restore_keeps_what_it_replaces(store, me):
    store.remember("I keep bees.", me)
    store.backup("monday.bak")
    store.remember("I play the cello.", me)
    replaced = store.restore("monday.bak")
    assert len(store.memories(me)) == 1
    store.restore(replaced)
    assert len(store.memories(me)) == 2


@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
@pytest.mark.parametrize("then", ["open", "forget", "doctor"])
def test_a_ledger_that_was_cut_short_is_filled_again(fast, me, kept, then):
    ids = [outcome.id for outcome in fast.import_(json.dumps([f"Shelf {n} holds atlases." for n in range(5)]), me)]
    for id in ids[:4]:
        fast.forget(id, me)
    ledger = Path("memory.db.ledger")
    whole = ledger.read_bytes()
    ledger.write_bytes(whole[: int(len(whole) * kept)])
    if then == "open":
        Memory.open("memory.db", "fast").close()
    elif then == "forget":
        fast.forget(ids[4], me)
    else:
        ledger.write_bytes(whole.replace(ids[1].encode(), b'"' * int(1 + 9 * kept)))
        assert [main(["doctor", *flags]) for flags in ([], ["--repair"], [])] == [1, 0, 0]
    assert {one.id for one in read_ledger(ledger)} >= set(ids[:4])


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_store_whose_file_has_gone_acknowledges_nothing(fast, me, is_deleted):
    fast.remember("I keep bees.", me)
    Path("memory.db").unlink() if is_deleted else Path("memory.db").rename("moved.db")
    with pytest.raises(StoreError, match="latest writes"):
        Memory.open("memory.db", "fast")
    for call in (lambda: fast.remember("I play the cello.", me), lambda: fast.backup("empty.bak")):
        with pytest.raises(StoreError, match="moved, replaced or deleted"):
            call()
    fast.close()
    if not is_deleted:
        with Memory.open("moved.db", "fast") as moved:
            assert texts(moved.memories(me)) == ["I keep bees."]


def test_deleting_the_log_of_an_open_store_loses_nothing(fast, me):
    fast.remember("I keep bees.", me)
    Path("memory.db-wal").unlink()
    fast.remember("I play the cello.", me)
    listed = subprocess.run([sys.executable, "-m", "memsys", "list", "--org=acme", "--user=ana"], capture_output=True)
    assert b"bees" in listed.stdout
    assert b"cello" in listed.stdout


@pytest.mark.parametrize("killed_in", ["Tombstones.scrub", "os.fsync"])
def test_a_killed_backup_leaves_no_text_behind_the_next(fast, me, killed_in):
    id = fast.remember("My parrot is called Plumvortex.", me).id
    script = f"""import os, memsys
from memsys.engine.store.tombstones import Tombstones
memory = memsys.Memory.open("memory.db", "fast")
{killed_in} = lambda *_: os._exit(9)
memory.backup("safe/monday.bak")"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    if killed_in == "os.fsync":  # the finished copy was about to get its name
        assert any(b"Plumvortex" in path.read_bytes() for path in Path("safe").iterdir())
        fast.forget(id, me)
        fast.backup("safe/tuesday.bak")
    assert {b"Plumvortex" in path.read_bytes() for path in Path("safe").iterdir()} == {False}
