"""Kills, a full disk, a failing embedder and many writers."""

import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from helpers import everything, store_bytes, texts

from memsys import Config, Memory, MemsysError
from memsys.engine.lifecycle.doctor import Doctor
from memsys.engine.store.store import Store
from memsys.models.inference import Models

KILLS = int(os.environ.get("MEMSYS_TEST_KILLS", "5"))
PRELUDE = """
import itertools, os, random, sys
from concurrent.futures import ThreadPoolExecutor
from memsys import Memory, MemsysError, Scope

memory, me, name = Memory.open(sys.argv[1], "fast"), Scope(org="acme", user="ana"), sys.argv[2]
def say(*words):
    os.write(1, f"{' '.join(words)}\\n".encode())
def step(number):
    word = f"Zibeline{name}n{number}x"
    id = memory.remember(f"Our boat is called {word} and moors in Ghent.", me, type="turn").id
    if id:
        say("kept", word)
    if id and number % 2:
        say("unsure", word)
        memory.forget(id, me)
        say("gone", word)
"""
ENDLESS = f"{PRELUDE}\nfor number in itertools.count(): step(number)"
UNTIL_FULL = f"""{PRELUDE}
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
step(0)
resource.setrlimit(resource.RLIMIT_FSIZE, (int(name), resource.RLIM_INFINITY))
failures = 0
for number in itertools.count(1):
    try:
        step(number)
    except MemsysError:
        failures += 1
    if failures == 6:
        break
assert memory.recall("boat", me, min_score=0)
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
step(10_000)
"""
THREADS = f"""{PRELUDE}
facts = [f"Shelf {{name}}{{n}} holds the {{1900 + n}} yearbooks." for n in range(24)]
def work(fact):
    assert memory.remember(fact, me).id and memory.recall(fact, me, min_score=0)
    memory.correct(sys.argv[3], f"My locker number is {{random.randrange(100, 999)}}.", me)
with ThreadPoolExecutor(4) as threads:
    list(threads.map(work, facts))
    list(threads.map(step, (1, 3, 5, 7)))
"""


def start(script, *arguments):
    return subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, text=True)


def check_acknowledged(location, me, lines):
    last = {word: what for what, word in map(str.split, lines)}
    content = store_bytes(location).decode("latin-1")
    assert [word for word, what in last.items() if what == "kept" and word not in content] == []
    assert [word for word, what in last.items() if what == "gone" and word in content] == []
    with Memory.open(location, "fast") as memory:
        held = " ".join(texts(memory.recall("boat", me, k=10_000, min_score=0)))
    assert [word for word, what in last.items() if what != "unsure" and (word in held) != (what == "kept")] == []
    with closing(Store.open(location)) as store:
        # A forget that was cut short can be in the ledger alone.
        faults = [one for one in Doctor(store, Config.load("fast"), repair=False).examine() if one.check != "deletions"]
    assert faults == []


def test_kills_lose_no_acknowledged_write_and_revive_no_forgotten_one(location, me):
    generator, lines = random.Random(0), []
    for number in range(KILLS):
        with start(ENDLESS, location, str(number)) as child:
            lines.append(child.stdout.readline())
            time.sleep(generator.random() * 0.4)
            child.kill()
            lines += child.stdout.readlines()
        check_acknowledged(location, me, lines)
    assert {line.split()[0] for line in lines} >= {"kept", "gone"}


@pytest.mark.parametrize("limit", [200_000, 270_000])
def test_a_full_disk_raises_and_loses_nothing(me, limit):
    with start(UNTIL_FULL, "memory.db", str(limit)) as child:
        lines = child.stdout.readlines()
    assert child.returncode == 0
    assert "n10000x" in lines[-1]
    check_acknowledged("memory.db", me, lines)


def test_a_failing_embedder_stores_nothing_and_forgetting_still_works(store, me, monkeypatch):
    def fail(*_, **__):
        raise MemsysError("the model broke")

    cello, parrot = (store.remember(text, me).id for text in ("I play the cello.", "My parrot is called Miso."))
    with monkeypatch.context() as patch:
        patch.setattr(Models, "embed", fail)
        for write in (lambda: store.remember("I keep bees.", me), lambda: store.correct(cello, "I play bass.", me)):
            with pytest.raises(MemsysError, match="broke"):
                write()
        store.forget(parrot, me)
    assert texts(store.memories(me)) == everything(store, me) == ["I play the cello."]


def test_four_processes_with_threads_share_a_store_and_racing_corrections_leave_one_version(store, location, me):
    locker = store.remember("My locker number is 10.", me).id
    assert len(everything(store, me)) == 1
    children = [start(THREADS, location, name, locker) for name in "ABCD"]
    for child in children:
        child.communicate()
    assert [child.returncode for child in children] == [0] * 4
    held = everything(store, me)
    assert (sum("Shelf" in text for text in held), sum("locker" in text for text in held), len(held)) == (96, 1, 97)
    assert [record.version for record in store.history(locker, me)] == list(range(1, 98))


def test_racing_repeats_leave_one_memory(location, me):
    def repeat(_):
        with Memory.open(location, "fast") as own:
            return own.remember("I drink rooibos every morning.", me).status

    with ThreadPoolExecutor(6) as threads:
        assert sorted(threads.map(repeat, range(6))) == ["reinforced"] * 5 + ["stored"]
