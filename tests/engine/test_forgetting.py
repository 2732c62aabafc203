"""What is forgotten or has expired is gone: from every process, and from every byte of the store's folder."""

import cProfile
import json
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from helpers import day, everything, store_bytes, texts

from memsys import Config, Memory, NotFoundError
from memsys.cli import main
from memsys.core.records import key_of
from memsys.engine.lifecycle import expiry
from memsys.engine.store.sqlite import Sqlite
from memsys.engine.store.store import Store
from memsys.engine.store.tombstones import read_ledger
from memsys.models.inference import Models

READER = """
import sys
from memsys import Memory, Scope

with Memory.open(sys.argv[1], "fast") as memory:
    for _ in sys.stdin:
        hits = memory.recall("parrot", Scope(org="acme", user="ana"), k=100, min_score=0)
        print(sum("parrot" in hit.text for hit in hits), flush=True)
"""


def shelves(count):
    return [f"Shelf {number} holds the {1700 + number} yearbooks." for number in range(count)]


def fill(memory, scope, count):
    assert all(outcome.id for outcome in memory.import_(json.dumps(shelves(count)), scope))


def pieces(memory, text):
    vector = Models(memory.config.models).embed([text], int8=memory.config.recall.int8_query)[0].tobytes()
    return [vector[start : start + 32] for start in range(0, len(vector), 256)]


@pytest.mark.parametrize("how", ["first version", "last version", "erase"])
def test_no_file_holds_the_text_or_vector_while_another_process_has_the_store_open(fast, me, tmp_path, how):
    fill(fast, me, 30)
    said = ["My parrot is called Plumvortex.", "My parrot is called Plumvertex."]
    ids = [fast.remember(said[0], me, at=day(0)).id]
    ids.append(fast.correct(ids[0], said[1], me, at=day(2)).id)
    fill(fast, replace(me, user="ben"), 30)
    traces = [b"Plumvortex", b"Plumvertex", b"plumvortex", *(piece for text in said for piece in pieces(fast, text))]
    command = [sys.executable, "-c", READER, tmp_path / "memory.db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other:

        def parrots():
            print(file=other.stdin, flush=True)
            return int(other.stdout.readline())

        assert parrots() == 1
        assert all(trace in store_bytes(tmp_path) for trace in traces)
        fast.erase(me) if how == "erase" else fast.forget(ids[how == "last version"], me)
        assert [trace for trace in traces if trace in store_bytes(tmp_path)] == []
        assert parrots() == 0
    assert not any("parrot" in text for n in (1, 3) for text in everything(fast, me, at=day(n)))


def test_no_copy_is_left_as_pages_fill_split_and_are_reused(fast, me, tmp_path):
    generator, live, gone = random.Random(0), {}, []
    for number in range(150):
        word = f"Zibeline{number}x"
        # Spaces make a text span pages without giving the models more to read.
        text = f"Our boat is called {word} and{' ' * generator.choice([1, 1, 300, 3000, 9000])}moors in Ghent."
        live[word] = fast.remember(text, me, type="turn").id
        if generator.random() < 0.4:
            gone.append(generator.choice(sorted(word for word, id in live.items() if id)))
            fast.forget(live.pop(gone[-1]), me)
    content = store_bytes(tmp_path).lower()
    assert len(gone) > 30 and all(word.lower().encode() in content for word, id in live.items() if id)
    assert [word for word in gone if word.lower().encode() in content] == []
    assert len(fast.memories(me)) == sum(map(bool, live.values())) > 60


def test_erased_space_is_used_again(fast, me, tmp_path):
    counts = []
    for _ in range(2):
        fill(fast, me, 20)
        fast.erase(me)
        with closing(sqlite3.connect(tmp_path / "memory.db")) as db:
            counts.append(db.execute("SELECT count(*) FROM blobs").fetchone())
    assert counts == [(60,), (60,)]


def test_the_work_of_one_forget_does_not_grow_with_the_store(fast, me):
    def steps():
        id, counted = fast.remember("I keep bees.", me).id, []
        fast.store.db._db.set_progress_handler(lambda: counted.append(1), 1)
        fast.forget(id, me)
        fast.store.db._db.set_progress_handler(None, 1)
        return len(counted)

    fill(fast, me, 2)
    small = steps()
    for user in ("ana", "ben"):
        fill(fast, replace(me, user=user), 200)
    assert steps() <= small * 1.1


@pytest.mark.parametrize("then", ["open", "retry"])
def test_an_erasure_that_was_cut_short_is_finished(fast, me, tmp_path, monkeypatch, then):
    id = fast.remember("My parrot is called Plumvortex.", me).id
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Sqlite, "scrub", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        fast.forget(id, me)
    assert b"Plumvortex" in store_bytes(tmp_path)
    if then == "open":
        Memory.open(tmp_path / "memory.db", "fast").close()
    else:
        with pytest.raises(NotFoundError):
            fast.forget(id, me)
    assert b"Plumvortex" not in store_bytes(tmp_path)


@pytest.mark.parametrize("target", ["turn", "claim"])
def test_a_turn_and_what_was_extracted_from_it_go_together(store, me, target):
    said = "I am allergic to wasps and I keep a parrot called Plumvortex."
    turn = store.remember(said, me, type="turn", consent=True).id
    _, claim = store.extract([{"role": "user", "content": said, "id": turn}], me, consent=True)
    store.remember("I play the cello.", me)
    store.forget(turn if target == "turn" else claim.id, me)
    other_claims = [] if target == "turn" else ["I am allergic to wasps"]
    assert texts(store.memories(me)) == [*other_claims, "I play the cello."]


def test_erase_takes_any_number_and_nobody_elses(store, me):
    ben = replace(me, user="ben")
    fill(store, me, 130)
    store.remember("I keep bees.", ben)
    store.erase(me)
    assert (store.memories(me), everything(store, ben)) == ([], ["I keep bees."])


def test_tombstones_and_the_audit_log_are_the_same_whatever_the_text(store, location, me):
    shapes = []
    for user, text in (("ana", "I keep bees."), ("ben", "Our boat moors in Ghent, by the second lock. " * 20)):
        scope = replace(me, user=user)
        id = store.remember(text, scope).id
        store.forget(id, scope)
        with closing(Store.open(location)) as opened:
            rows = [
                dict(row)
                for table in ("tombstones", "audit")
                for row in opened.db.execute(f"SELECT * FROM {table} WHERE owner = :key", key=key_of(scope.owner))
            ]
            assert opened.owners() == []
        unequal = (id, key_of(scope.owner))
        shapes.append(sorted(str([v for k, v in row.items() if k != "at" and v not in unequal]) for row in rows))
    assert shapes[0] == shapes[1]
    assert len(shapes[0]) == 3


def test_a_sweep_purges_by_type_and_sensitivity(location, me):
    config = Config.load("fast").replace({"purge": {"grace_days": {"result": 10}}})
    result = "The load test of the invoice service peaked at 800 requests a second."
    with Memory.open(location, config) as memory:
        memory.remember("I keep bees.", me, at=day(0))
        memory.remember("My sister Orla is a midwife in Derry.", replace(me, user="ben"), type="turn", at=day(0))
        memory.remember(result, me, type="result", at=day(0))
        memory.remember("My card number is 4111 1111 1111 1111.", me, type="result", consent=True, at=day(0))
        assert [memory.sweep(at=day(n)) for n in (29, 30, 90, 99)] == [0, 1, 1, 0]
        assert set(everything(memory, me, at=day(1))) == {"I keep bees.", result}
        assert memory.sweep(at=day(100)) == 1
        assert texts(memory.memories(me)) == ["I keep bees."]


def test_a_sweep_leaves_no_bytes_and_keeps_a_history_in_one_piece(fast, me, tmp_path):
    chain = [
        {"id": "a", "text": "I bank with Caixa.", "state": "corrected", "replaced_by": "b"},
        {"id": "b", "text": "My IBAN is GB82 WEST 1234 5698 7654 32.", "state": "corrected", "replaced_by": "c"},
        {"id": "c", "text": "I use the Caixa branch in Braga."},
    ]
    for number, version in enumerate(chain):
        version |= {"created": day(number).isoformat(), "consent": True, "corrects": (None, "a", "b")[number]}
    last = fast.import_(json.dumps(chain), me)[-1].id
    assert b"5698 7654" in store_bytes(tmp_path)
    assert fast.sweep(at=day(400)) == 1
    assert b"5698 7654" not in store_bytes(tmp_path)
    fast.forget(last, me)
    assert fast.memories(me) == []


def test_sensitive_data_has_the_grace_of_its_own_level(me):
    config = Config.load("fast").replace({"purge": {"grace_days": {"restricted": 10}}})
    with Memory.open("memory.db", config) as memory:
        memory.remember("My card number is 4111 1111 1111 1111.", me, consent=True, at=day(0))
        assert [memory.sweep(at=day(n)) for n in (374, 375)] == [0, 1]


def test_a_process_without_the_config_keeps_to_its_grace_and_ledger(location, me, tmp_path, monkeypatch):
    Path("conf").mkdir()
    Path("conf/c.toml").write_text('extends = "fast"\nledger = "safe.ledger"\n[purge]\ngrace_days = { result = 36500 }')
    with Memory.open(location, "conf/c.toml") as memory:
        memory.remember("The load test peaked at 800 requests a second.", me, type="result", at=day(0))
        turn = memory.remember("My sister Orla is a midwife in Derry.", me, type="turn", at=day(0)).id
        bees = memory.remember("I keep bees.", me, at=day(0)).id
    assert main(["sweep", "--store", location]) == main(["move", "moved.db", "--store", location]) == 0
    with Memory.open("moved.db", "fast") as moved:
        moved.forget(bees, me)
        assert moved.sweep() == 0
        assert [one.type for one in moved.memories(me)] == ["result"]
    assert [one.id for one in read_ledger(Path("conf/safe.ledger"))] == [turn, bees]


def test_a_copy_of_a_store_leaves_the_originals_ledger_alone(me):
    with Memory.open("memory.db", Config.load("fast").replace({"ledger": "safe.ledger"})) as memory:
        id = memory.remember("I keep bees.", me).id
    shutil.copy("memory.db", "staging.db")
    with Memory.open("staging.db", "fast") as staging:
        staging.forget(id, me)
    assert not Path("safe.ledger").exists()


def test_the_library_sweeps_daily_but_not_on_a_simulated_clock(me, tmp_path, monkeypatch):
    bus = "I take the 6A bus to work."
    with Memory.open("memory.db", "fast") as memory:
        memory.remember(bus, me, at=day(0), expires=day(5))
        assert everything(memory, me, at=day(9)) == everything(memory, me) == []
        assert everything(memory, me, at=day(1)) == [bus]
    with Memory.open("memory.db", "fast") as memory:
        assert everything(memory, me, at=day(1)) == [bus]
    with Memory.open("memory.db", "fast") as memory:
        memory.recall("anything", replace(me, user="ben"))
        assert b"6A bus" not in store_bytes(tmp_path)
        memory.remember(bus, me, at=day(0), expires=day(5))
        memory.recall("anything", me)
        assert texts(memory.memories(me)) == [bus]
        tomorrow = expiry.now() + timedelta(days=1)
        monkeypatch.setattr(expiry, "now", lambda: tomorrow)
        memory.recall("anything", me, at=tomorrow)
        assert memory.memories(me) == []


@pytest.mark.parametrize("is_linked", [True, False])
def test_forgetting_an_extracted_memory_takes_every_turn_that_said_it(fast, me, tmp_path, is_linked):
    for session, message in enumerate(
        ["Hello! My parrot is called Plumvortex.", "My parrot is called Plumvortex. Bye!"]
    ):
        chat = replace(me, session=f"s{session}")
        turn = fast.remember(message, chat, type="turn").id
        (outcome,) = fast.extract([{"role": "user", "content": message} | ({"id": turn} if is_linked else {})], chat)
        fast.remember("The boiler was serviced in March.", chat, type="turn")
    assert [one.type for one in fast.would_forget(outcome.id, me)].count("turn") == 2
    fast.forget(outcome.id, me)
    assert b"lumvortex" not in store_bytes(tmp_path)
    assert texts(fast.memories(me)) == ["The boiler was serviced in March."] * 2


@pytest.mark.parametrize("how", ["forget", "erase", "sweep"])
def test_the_work_of_erasing_a_chain_grows_with_its_length(fast, me, how):
    def calls(length):
        chain = [
            {
                "id": f"v{length}-{n}",
                "text": "I keep bees.",
                "corrects": f"v{length}-{n - 1}",
                "expires": day(1).isoformat(),
            }
            | ({"state": "corrected", "replaced_by": f"v{length}-{n + 1}"} if n < length - 1 else {})
            for n in range(length)
        ]
        fast.import_(json.dumps(chain), me)
        with cProfile.Profile() as profile:
            assert len(fast.history(f"v{length}-0", me)) == length
            {"forget": lambda: fast.forget(f"v{length}-0", me), "erase": lambda: fast.erase(me), "sweep": fast.sweep}[
                how
            ]()
        assert fast.memories(me) == []
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(200) < 12 * calls(20)
