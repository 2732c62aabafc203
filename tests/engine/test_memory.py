"""The public calls, with the real embedding model and SQLite."""

import math
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import pytest
from helpers import day, store_bytes, texts

from memsys import Config, InvalidInputError, Memory, MemsysError, NotFoundError, Scope
from memsys.engine.text.models import Models


def everything(memory, scope, **options):
    return texts(memory.recall("anything", scope, k=200, min_score=0, **options))


def test_a_memory_survives_reopening_with_its_provenance(tmp_path, me):
    scope = replace(me, project="shop", session="s1")
    with Memory.open(tmp_path / "m.db", "fast") as memory:
        outcome = memory.remember("We chose PostgreSQL.", scope, type="decision", confidence=0.9, at=day(0))
    with Memory.open(tmp_path / "m.db") as memory:
        (hit,) = memory.recall("Which database did we choose?", replace(scope, session="s2"), at=day(1))
    assert (outcome.status, outcome.reason, outcome.redacted) == ("stored", "new", False)
    assert (hit.id, hit.type, hit.scope, hit.source) == (outcome.id, "decision", scope, "user")
    assert (hit.created, hit.confidence, hit.version) == (day(0), 0.9, 1)


def test_signals_add_up_to_the_score(memory, me):
    memory.remember("I live in Porto.", me)
    (hit,) = memory.recall("Where do I live?", me)
    assert 1 / (1 + math.exp(-sum(hit.signals.values()))) == pytest.approx(hit.score)
    assert {"dense", "bm25", "recency", "confidence", "rerank"} <= hit.signals.keys()


def test_identifiers_match_exactly(fast):
    users = ["team_7", "team-7", "team%", "Team_7", "team_", "team_7/x", "team_7' OR '1'='1"]
    for number, user in enumerate(users):
        fast.remember(f"My locker number is {number + 10}.", Scope(org="o", user=user))
    for number, user in enumerate(users):
        assert everything(fast, Scope(org="o", user=user)) == [f"My locker number is {number + 10}."]
        assert everything(fast, Scope(org="O", user=user)) == []


def test_a_project_sees_its_own_and_the_users_general_memories(fast, me):
    fast.remember("I write in British English.", me)
    fast.remember("We deploy with Ansible.", replace(me, project="shop"))
    assert len(everything(fast, replace(me, project="shop"))) == 2
    assert everything(fast, replace(me, project="blog")) == everything(fast, me) == ["I write in British English."]


def test_hidden_memories_move_no_score(fast, me):
    fast.remember("My kayak is red.", me, at=day(0))
    before = fast.recall("red kayak", me, at=day(9), min_score=0)[0].signals
    for scope in (replace(me, user="ben"), replace(me, project="boats")):
        assert fast.remember("The club's red kayak is a Perception Carolina.", scope, at=day(1)).id
    assert fast.recall("red kayak", me, at=day(9), min_score=0)[0].signals == pytest.approx(before)


@pytest.mark.parametrize(("type", "days"), [("turn", 30), ("result", 90), ("summary", 180)])
def test_each_type_has_its_retention(fast, me, type, days):
    fast.remember("The load test of the invoice service peaked at 800 requests a second.", me, type=type, at=day(0))
    assert everything(fast, me, at=day(days) - timedelta(microseconds=1))
    assert not everything(fast, me, at=day(days))


def test_an_explicit_expiry_overrides_retention(fast, me):
    fast.remember("My sister Orla is a midwife in Derry.", me, type="turn", expires=day(400), at=day(0))
    assert [bool(everything(fast, me, at=day(n))) for n in (-1, 399, 400)] == [False, True, False]


def test_types_filter(fast, me):
    fast.remember("I prefer window seats.", me, type="preference")
    fast.remember("I work at the library.", me)
    assert everything(fast, me, types=["preference"]) == ["I prefer window seats."]
    assert everything(fast, me, types=[]) == []


def test_a_correction_keeps_history_and_spares_related_memories(memory, me):
    job = memory.remember("I work at the bakery", me, at=day(0))
    memory.remember("I manage the bakery's website", me, at=day(1))
    new = memory.correct(job.id, "I work at the library", me, at=day(5))
    assert new.id not in (None, job.id)
    assert set(everything(memory, me, at=day(6))) == {"I work at the library", "I manage the bakery's website"}
    assert "I work at the bakery" in everything(memory, me, at=day(4))


def test_correcting_an_old_version_leaves_one_current(fast, me):
    first = fast.remember("My dentist is Dr Amaral.", me).id
    fast.correct(first, "My dentist is Dr Amorim.", me)
    fast.correct(first, "My dentist is Dr Antunes.", me)
    (hit,) = fast.recall("dentist", me, min_score=0)
    assert (hit.text, hit.version) == ("My dentist is Dr Antunes.", 3)


def test_a_rejected_correction_changes_nothing(fast, me):
    id = fast.remember("The router is in the hall.", me).id
    outcome = fast.correct(id, "The router password is Tr0ut-marble-91", me)
    assert (outcome.status, outcome.id) == ("rejected", None)
    assert everything(fast, me) == ["The router is in the hall."]


@pytest.mark.parametrize("which", [0, 1])
def test_forgetting_any_version_erases_all_of_them_from_the_files(fast, me, tmp_path, which):
    for number in range(40):
        fast.remember(f"Shelf {number} holds the {number + 1950} yearbooks.", me, type="turn", at=day(0))
    ids = [fast.remember("My parrot is called Plumvortex.", me, at=day(0)).id]
    ids.append(fast.correct(ids[0], "My parrot is called Plumvertex.", me, at=day(2)).id)
    vector = Models(fast.config.models).embed(["My parrot is called Plumvortex."])[0].tobytes()
    assert b"Plumvortex" in store_bytes(tmp_path)
    assert vector[-64:] in store_bytes(tmp_path)
    fast.forget(ids[which], me)
    assert not any("parrot" in text for n in (1, 3) for text in everything(fast, me, at=day(n)))
    assert b"plumv" not in store_bytes(tmp_path).lower()
    assert vector[-64:] not in store_bytes(tmp_path)


def test_another_owners_id_looks_like_an_unknown_one(fast, me):
    theirs = fast.remember("I keep bees.", replace(me, user="ben")).id
    messages = set()
    for id in (theirs, "no-such-id"):
        for call in (fast.forget, lambda id, scope: fast.correct(id, "I keep goats.", scope)):
            with pytest.raises(NotFoundError) as caught:
                call(id, me)
            messages.add(str(caught.value))
    assert len(messages) == 1
    assert everything(fast, replace(me, user="ben")) == ["I keep bees."]


def test_erase_takes_only_what_the_scope_names(fast, me):
    shop, ben = replace(me, project="shop"), replace(me, user="ben")
    fast.remember("I keep bees.", replace(me, session="s1"))
    fast.remember("I play the cello.", me)
    fast.remember("We deploy with Ansible.", shop)
    fast.remember("I live in Braga.", ben)
    fast.erase(replace(me, session="s1"))
    assert set(everything(fast, shop)) == {"I play the cello.", "We deploy with Ansible."}
    fast.erase(shop)
    assert everything(fast, shop) == ["I play the cello."]
    fast.erase(me)
    assert (fast.memories(shop), everything(fast, ben)) == ([], ["I live in Braga."])


def test_a_failed_embedding_stores_nothing(fast, me, monkeypatch):
    def fail(*_):
        raise MemsysError("the model broke")

    with monkeypatch.context() as patch, pytest.raises(MemsysError):
        patch.setattr(Models, "embed", fail)
        fast.remember("I keep bees.", me)
    fast.remember("I play the cello.", me)
    assert texts(fast.memories(me)) == texts(fast.recall("Which instrument do I play?", me)) == ["I play the cello."]


def test_a_store_refuses_another_embedding_model(fast, me, tmp_path):
    fast.remember("I keep bees.", me)
    other = fast.config.replace({"models": {"embedder": {"name": "sentence-transformers/all-MiniLM-L6-v2"}}})
    with pytest.raises(MemsysError, match=r"384-dimension vectors from .*multilingual.*all-MiniLM-L6-v2"):
        Memory.open(tmp_path / "memory.db", other)


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 99", "schema version 99"), ("PRAGMA application_id = 7", "not a memsys store")],
)
def test_a_newer_or_foreign_file_is_refused_untouched(tmp_path, statement, message):
    path = tmp_path / "m.db"
    Memory.open(path).close()
    connection = sqlite3.connect(path)
    connection.execute(statement)
    connection.close()
    before = path.read_bytes()
    with pytest.raises(MemsysError, match=message):
        Memory.open(path)
    assert path.read_bytes() == before


def test_store_files_are_private(fast, me, tmp_path):
    fast.remember("I keep bees.", me)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("memory.db*")} == {0o600}


WRITER = """
import sys
from concurrent.futures import ThreadPoolExecutor
from memsys import Memory, Scope

with Memory.open(sys.argv[1], "fast") as memory, ThreadPoolExecutor(4) as threads:
    facts = [f"Shelf {sys.argv[2]}{n} holds the {1900 + n} yearbooks." for n in range(40)]
    outcomes = threads.map(lambda fact: memory.remember(fact, Scope(org="acme", user="ana")), facts)
    assert all(outcome.id for outcome in outcomes)
"""


def test_processes_and_threads_share_a_store(fast, me, tmp_path):
    assert everything(fast, me) == []
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / "memory.db", name]) for name in "AB"]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert len(everything(fast, me)) == 80


def test_racing_repeats_leave_one_memory(fast, me):
    with ThreadPoolExecutor(6) as threads:
        outcomes = list(threads.map(lambda _: fast.remember("I drink rooibos every morning.", me), range(6)))
    assert sorted(outcome.status for outcome in outcomes) == ["reinforced"] * 5 + ["stored"]


def test_yesterday_is_the_speakers_yesterday(fast, me):
    spoken = datetime(2025, 3, 1, 0, 20, tzinfo=timezone(timedelta(hours=9)))
    fast.remember("I moved house yesterday", me, at=spoken)
    assert fast.memories(me)[0].created.isoformat() == "2025-02-28T15:20:00+00:00"
    block = fast.context("When did I move house?", me, at=datetime(2025, 6, 1, tzinfo=UTC))
    assert "fact, 2025-03-01" in block
    assert "refers to 2025-02-28" in block


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, s: m.remember("x" * 50_001, s), "limit is 50,000"),
        (lambda m, s: m.recall("x" * 50_001, s), "limit is 50,000"),
        (lambda m, s: m.remember(None, s), "text must be a string"),
        (lambda m, s: m.remember("I keep bees.", "ana"), "memsys.Scope"),
        (lambda m, s: m.remember("I keep bees.", s, type="note"), "type must be one of"),
        (lambda m, s: m.remember("I keep bees.", s, confidence=math.nan), "from 0 to 1"),
        (lambda m, s: m.remember("I keep bees.", s, consent="false"), "True or False"),
        (lambda m, s: m.remember("I keep bees.", s, at="2026-01-01"), "must be a datetime"),
        (lambda m, s: m.recall("bees", s, k=-1), "k must be"),
        (lambda m, s: m.recall("bees", s, max_sensitivity="low"), "normal, sensitive, restricted"),
        (lambda m, s: replace(s, user=""), "user must be a non-empty string"),
        (lambda m, s: replace(s, project=""), "project must be a non-empty string"),
        (lambda m, s: Config.load("quick"), "neither a file nor a preset"),
    ],
)
def test_bad_arguments_are_named(fast, me, call, message):
    with pytest.raises(InvalidInputError, match=message):
        call(fast, me)


def test_an_expiry_at_the_end_of_time_is_readable(fast, me):
    fast.remember("I keep bees.", me, expires=datetime.max.replace(tzinfo=timezone(timedelta(hours=-3))))
    assert everything(fast, me) == ["I keep bees."]


def test_erasing_a_session_takes_the_corrections_made_in_it(fast, me):
    id = fast.remember("My dentist is Dr Amaral.", replace(me, session="s1")).id
    fast.correct(id, "My dentist is Dr Amorim.", replace(me, session="s2"))
    fast.erase(replace(me, session="s2"))
    assert fast.memories(me) == []
