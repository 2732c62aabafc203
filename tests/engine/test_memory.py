"""The public calls, with the real embedding model, on both databases."""

import math
import sqlite3
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import pytest
from helpers import day, everything

from memsys import Config, InvalidInputError, Memory, MemsysError, NotFoundError, Scope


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


def test_a_project_sees_its_own_and_the_users_general_memories(store, me):
    store.remember("I write in British English.", me)
    store.remember("We deploy with Ansible.", replace(me, project="shop"))
    assert len(everything(store, replace(me, project="shop"))) == 2
    assert everything(store, replace(me, project="blog")) == everything(store, me) == ["I write in British English."]


def test_hidden_memories_move_no_score(store, me):
    store.remember("My kayak is red.", me, at=day(0))
    before = store.recall("red kayak", me, at=day(9), min_score=0)[0].signals
    for scope in (replace(me, user="ben"), replace(me, project="boats")):
        assert store.remember("The club's red kayak is a Perception Carolina.", scope, at=day(1)).id
    assert store.recall("red kayak", me, at=day(9), min_score=0)[0].signals == pytest.approx(before)


@pytest.mark.parametrize(("type", "days"), [("turn", 30), ("result", 90), ("summary", 180)])
def test_each_type_has_its_retention(store, me, type, days):
    store.remember("The load test of the invoice service peaked at 800 requests a second.", me, type=type, at=day(0))
    assert everything(store, me, at=day(days) - timedelta(microseconds=1))
    assert not everything(store, me, at=day(days))


def test_an_explicit_expiry_overrides_retention(store, me):
    store.remember("My sister Orla is a midwife in Derry.", me, type="turn", expires=day(400), at=day(0))
    assert [bool(everything(store, me, at=day(n))) for n in (-1, 399, 400)] == [False, True, False]


def test_types_filter(store, me):
    store.remember("I prefer window seats.", me, type="preference")
    store.remember("I work at the library.", me)
    assert everything(store, me, types=["preference"]) == ["I prefer window seats."]
    assert everything(store, me, types=[]) == []


def test_a_correction_keeps_history_and_spares_related_memories(memory, me):
    job = memory.remember("I work at the bakery", me, at=day(0))
    memory.remember("I manage the bakery's website", me, at=day(1))
    new = memory.correct(job.id, "I work at the library", me, at=day(5))
    assert new.id not in (None, job.id)
    assert set(everything(memory, me, at=day(6))) == {"I work at the library", "I manage the bakery's website"}
    assert "I work at the bakery" in everything(memory, me, at=day(4))


def test_correcting_an_old_version_leaves_one_current(store, me):
    first = store.remember("My dentist is Dr Amaral.", me).id
    store.correct(first, "My dentist is Dr Amorim.", me)
    store.correct(first, "My dentist is Dr Antunes.", me)
    (hit,) = store.recall("dentist", me, min_score=0)
    assert (hit.text, hit.version) == ("My dentist is Dr Antunes.", 3)


def test_a_rejected_correction_changes_nothing(store, me):
    id = store.remember("The router is in the hall.", me).id
    outcome = store.correct(id, "The router password is Tr0ut-marble-91", me)
    assert (outcome.status, outcome.id) == ("rejected", None)
    assert everything(store, me) == ["The router is in the hall."]


def test_another_owners_id_looks_like_an_unknown_one(store, me):
    theirs = store.remember("I keep bees.", replace(me, user="ben")).id
    messages = set()
    for id in (theirs, "no-such-id"):
        for call in (store.forget, lambda id, scope: store.correct(id, "I keep goats.", scope)):
            with pytest.raises(NotFoundError) as caught:
                call(id, me)
            messages.add(str(caught.value))
    assert len(messages) == 1
    assert everything(store, replace(me, user="ben")) == ["I keep bees."]


def test_erase_takes_only_what_the_scope_names(store, me):
    shop, ben = replace(me, project="shop"), replace(me, user="ben")
    store.remember("I keep bees.", replace(me, session="s1"))
    store.remember("I play the cello.", me)
    store.remember("We deploy with Ansible.", shop)
    store.remember("I live in Braga.", ben)
    store.erase(replace(me, session="s1"))
    assert set(everything(store, shop)) == {"I play the cello.", "We deploy with Ansible."}
    store.erase(shop)
    assert everything(store, shop) == ["I play the cello."]
    store.erase(me)
    assert (store.memories(shop), everything(store, ben)) == ([], ["I live in Braga."])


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


def test_yesterday_is_the_speakers_yesterday(store, me):
    spoken = datetime(2025, 3, 1, 0, 20, tzinfo=timezone(timedelta(hours=9)))
    store.remember("I moved house yesterday", me, at=spoken)
    assert store.memories(me)[0].created.isoformat() == "2025-02-28T15:20:00+00:00"
    block = store.context("When did I move house?", me, at=datetime(2025, 6, 1, tzinfo=UTC))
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


def test_an_expiry_at_the_end_of_time_is_readable(store, me):
    store.remember("I keep bees.", me, expires=datetime.max.replace(tzinfo=timezone(timedelta(hours=-3))))
    assert everything(store, me) == ["I keep bees."]


def test_erasing_a_session_gives_back_what_it_retired_and_a_restore_agrees(store, me):
    first, poisoned, later = (replace(me, session=name) for name in ("s1", "s2", "s3"))
    braga = "I moved again, and now live in Braga."
    dentist = store.remember("My dentist is Dr Amaral.", first, at=day(0)).id
    store.remember("I live in Lisbon.", first, at=day(0))
    store.remember("I drive a Fiat.", first, at=day(0))
    store.correct(dentist, "My dentist is Dr Amorim.", poisoned, at=day(1))
    for text in ("I moved to Porto.", "My car is a Volvo these days."):
        assert store.remember(text, poisoned, at=day(1)).status == "superseded"
    store.remember("I keep bees.", poisoned, at=day(1))
    assert store.remember(braga, later, at=day(2)).status == "superseded"
    assert store.remember("I keep bees.", later, at=day(2)).status == "reinforced"
    store.backup("before.bak")
    store.erase(poisoned)
    for _ in range(2):
        kept = {"My dentist is Dr Amaral.", "I drive a Fiat."}
        assert set(everything(store, me, at=day(1))) == {*kept, "I live in Lisbon."}
        assert set(everything(store, me, at=day(3))) == {*kept, braga, "I keep bees."}
        assert {one.scope.session for one in store.memories(me)} == {"s1", "s3"}
        store.restore("before.bak")


NAMES = [
    "team_7",
    "team-7",
    "team%",
    "Team_7",
    "team_",
    "team_7/x",
    "team_7' OR '1'='1",
    'team"',
    "*",
    "team_7 ",
    ":id",
]


@pytest.mark.parametrize("field", ["org", "user", "project"])
def test_identifiers_match_exactly(store, me, field):
    scopes = [replace(me, **{field: name}) for name in NAMES]
    for number, scope in enumerate(scopes):
        store.remember(f"My locker number is {number + 10}.", scope)
    store.erase(scopes[2])
    assert [everything(store, scope) for scope in scopes] == [
        [] if number == 2 else [f"My locker number is {number + 10}."] for number in range(len(NAMES))
    ]


def test_an_org_and_a_user_cannot_be_run_together(store):
    assert store.remember("I keep bees.", Scope(org="a/b", user="c")).id
    assert store.memories(Scope(org="a", user="b/c")) == store.memories(Scope(org="a/", user="bc")) == []


@pytest.mark.parametrize("id", [None, 7, "", "%", "a\0b", "\ud800"])
def test_a_malformed_id_is_unknown(store, me, id):
    store.remember("I keep bees.", me)
    with pytest.raises(NotFoundError):
        store.forget(id, me)


def test_history_follows_corrections_and_changes(store, me):
    first = store.remember("I live in Lisbn.", me, at=day(0)).id
    store.correct(first, "I live in Lisbon.", me, at=day(1))
    store.remember("I keep bees.", me, at=day(2))
    last = store.remember("I moved to Porto.", me, at=day(3)).id
    for id in (first, last):
        assert [record.state for record in store.history(id, me)] == ["corrected", "superseded", "active"]
