"""However a memory goes, its words go from the built-in files and the imported history."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from helpers import plain_records, sqlite_steps, texts, withdraw
from provider_support import LOCAL, files_with, held, opened, read_entries, record_chat, write_file
from starlette.testclient import TestClient

from memsys import Config, MemoryFiles, MemsysError, Scope
from memsys.cli import main
from memsys.hermes.install import install
from memsys.hermes.worker.tools import Tools
from memsys.hermes.workspace import Workspace
from memsys.serve.http.app import create_app
from memsys.serve.http.service import Service
from memsys.serve.tokens import TokenFile

CAT, REWORDED = "My cat is called Plumvortex.", "Our tabby answers to Zindlewick."
BINS, BIKE = "Bins go out on Tuesday evenings.", "I ride a green Brompton to work."
BEN = Scope(user="slack:ben")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "hermes"))
    install(tmp_path / "hermes", "fast")
    return tmp_path / "hermes"


@pytest.fixture
def workspace(home):
    with closing(Workspace(home)) as opened:
        yield opened


def settle(workspace):
    workspace.history.update()
    workspace.reconcile()


def turns(workspace, scope=LOCAL):
    workspace.history.update()
    return sorted(texts(workspace.search("anything", scope, 20)))


def by_tool(home, name, **arguments):
    with closing(Workspace(home)) as workspace:
        Tools(workspace, LOCAL, datetime.now(UTC)).call(f"memsys_{name}", arguments)


def by_library(home, call):
    with opened(home) as memory:
        call(memory)


def by_command(home, *arguments):
    assert main(["forget", *arguments, "--store", str(home / "memsys" / "memory.db"), "--user", "default"]) == 0


def by_review_page(home):
    """The request that its Forget button sends."""
    tokens = TokenFile(home.parent / "tokens.json")
    headers = {"Authorization": f"Bearer {tokens.create('person', LOCAL.owner)[1]}"}
    with closing(Service(str(home / "memsys" / "memory.db"), Config.load("fast"), tokens)) as service:
        client = TestClient(create_app(service, 6000, None), "http://127.0.0.1")
        assert client.post("/v1/forget", json={"id": "cat"}, headers=headers).status_code == 204


def by_request(home):
    """Hermes sees the withdrawal, and then its time runs out."""
    by_library(home, lambda memory: withdraw(memory, "cat", LOCAL))
    assert main(["hermes", "sync"]) == 0
    by_library(home, lambda memory: withdraw(memory, "cat", LOCAL, datetime.now(UTC)))


PATHS = {
    "request": by_request,
    "request with no grace": lambda home: by_library(home, lambda one: withdraw(one, "cat", LOCAL, datetime.now(UTC))),
    "review page": by_review_page,
    "tool": lambda home: by_tool(home, "forget", id="cat"),
    "hermes forget": lambda _: main(["hermes", "forget", "cat"]),
    "forget": lambda home: by_command(home, "cat"),
    "library": lambda home: by_library(home, lambda memory: memory.forget("cat", LOCAL)),
    "session": lambda home: by_library(home, lambda memory: memory.erase(replace(LOCAL, session="told"))),
    "correct": lambda home: by_library(home, lambda memory: memory.correct("cat", "My cat is called Miso.", LOCAL)),
    "correct by tool": lambda home: by_tool(home, "correct", id="cat", text="My cat is called Miso."),
}


@pytest.mark.parametrize("path", PATHS)
def test_every_wording_goes_on_every_path(home, path):
    with closing(Workspace(home)) as workspace:
        memory = {"id": "cat", "text": CAT, "wordings": [{"text": REWORDED}]}
        workspace.memory.import_(json.dumps([memory]), replace(LOCAL, session="told"))
        record_chat(home, "s1", f"By the way, {CAT}", BIKE, "Zindlewick is what our tabby answers to!")
        write_file(home, f"{BINS} {BIKE} {CAT} {REWORDED}")
        settle(workspace)
    record_chat(home, "not imported yet", "Plumvortex, so my cat is called.")
    PATHS[path](home)
    assert main(["hermes", "sync"]) == main(["hermes", "search", "cat"]) == 0
    assert read_entries(home, "user") == [f"{BINS} {BIKE}"]
    with closing(Workspace(home)) as workspace:
        assert turns(workspace) == [BIKE]
    for word in ("Plumvortex", "Zindlewick"):
        assert set(files_with(home, word)) == ({"state.db", "memory.db"} if "correct" in path else {"state.db"})


@pytest.mark.parametrize("entry", [CAT, REWORDED, f"{BINS} {BIKE} {CAT}"])
def test_a_withdrawn_memory_leaves_the_files_and_the_search_until_it_is_reinstated(workspace, home, entry):
    workspace.memory.import_(json.dumps([{"id": "cat", "text": CAT, "wordings": [{"text": REWORDED}]}]), LOCAL)
    record_chat(home, "s1", *(said := [f"By the way, {CAT}", "I play the oboe.", REWORDED]))
    write_file(home, entry, name="MEMORY.md")
    settle(workspace)
    withdraw(workspace.memory, "cat", LOCAL)
    rest = [f"{BINS} {BIKE}"] if BINS in entry else []
    assert (turns(workspace), read_entries(home, "memory"), texts(held(home))) == (["I play the oboe."], rest, rest)
    assert "mirror.json" not in files_with(home, "Plumvortex") + files_with(home, "Zindlewick")
    assert main(["reinstate", "cat", "--store", str(home / "memsys" / "memory.db"), "--config", "fast"]) == 0
    assert (turns(workspace), read_entries(home, "memory")) == (said, [*rest, CAT if rest else entry])
    assert texts(held(home)) == [CAT, *rest]


def test_an_entry_that_comes_back_is_still_its_authors_and_still_removable(workspace, home):
    workspace.files.note_author(CAT, BEN)
    write_file(home, CAT)
    settle(workspace)
    [copy] = held(home, BEN)
    withdraw(workspace.memory, copy.id, BEN)
    settle(workspace)
    assert read_entries(home, "user") == []
    workspace.memory.reinstate(copy.id, BEN)
    settle(workspace)
    assert (read_entries(home, "user"), held(home, BEN), held(home)) == ([CAT], [copy], [])
    write_file(home)
    settle(workspace)
    assert workspace.memory.memories(BEN) == []


def test_an_entry_does_not_come_back_to_a_file_that_has_filled(workspace, home):
    (home / "config.yaml").write_text("memory:\n  user_char_limit: 40\n")
    write_file(home, CAT)
    settle(workspace)
    [copy] = held(home)
    withdraw(workspace.memory, copy.id, LOCAL)
    settle(workspace)
    write_file(home, BINS)
    workspace.memory.reinstate(copy.id, LOCAL)
    settle(workspace)
    assert (read_entries(home, "user"), texts(held(home))) == ([BINS], [CAT, BINS])


def test_what_is_written_again_during_the_grace_outlasts_the_erasure(workspace, home):
    withdraw(workspace.memory, workspace.memory.remember(CAT, LOCAL).id, LOCAL)
    settle(workspace)
    write_file(home, CAT)
    settle(workspace)
    assert workspace.memory.sweep(at=datetime(2100, 1, 1, tzinfo=UTC)) == 1
    settle(workspace)
    assert read_entries(home, "user") == texts(held(home)) == [CAT]


def test_a_withdrawn_memory_is_no_place_to_move_an_entry_to(workspace, home):
    (home / "config.yaml").write_text("memory:\n  user_char_limit: 30\n")
    withdraw(workspace.memory, workspace.memory.remember(CAT, LOCAL).id, LOCAL)
    write_file(home, CAT)
    assert MemoryFiles(home, workspace.memory, LOCAL).make_room("user") == texts(held(home)) == [CAT]


@pytest.mark.parametrize(
    ("stored", "said"),
    [
        ("What is your favourite programming language? → Zig.", "Zig."),
        ("(my neighbour Quillfeather Plumvortex) She keeps bees.", "She keeps bees."),
    ],
)
def test_a_memory_that_was_stored_with_its_context_takes_the_turn_it_came_from(workspace, home, stored, said):
    [outcome] = workspace.memory.import_(json.dumps([stored]), LOCAL)
    record_chat(home, "s1", said, other := "My favourite programming language at school was Pascal.")
    settle(workspace)
    assert said in turns(workspace)
    workspace.forget(outcome.id, LOCAL)
    assert turns(workspace) == [other]


def test_a_search_never_waits_for_a_sync(workspace, home):
    id = workspace.memory.remember(CAT, LOCAL).id
    record_chat(home, "s1", CAT, BIKE)
    record_chat(home, "his", CAT, source="slack", user="ben")
    settle(workspace)
    by_command(home, id)
    assert (turns(workspace), turns(workspace, BEN)) == ([BIKE], [CAT])


def test_erasing_a_user_takes_all_they_said_until_then(workspace, home):
    record_chat(home, "s1", CAT, BIKE)
    record_chat(home, "his", CAT, source="slack", user="ben")
    workspace.files.note_author(BINS, BEN)
    write_file(home, BINS, REWORDED, refused := "I was diagnosed with epilepsy last year.")
    settle(workspace)
    assert texts(held(home)) == [REWORDED]
    record_chat(home, "not imported yet", REWORDED)
    by_command(home, "--all")
    record_chat(home, "s1", later := "I play the oboe.")
    record_chat(home, "copied by compression", BIKE)
    assert (turns(workspace), turns(workspace, BEN)) == ([later], [CAT])
    assert read_entries(home, "user") == [BINS]
    write_file(home, BINS, refused)
    assert main(["hermes", "sync"]) == main(["hermes", "sync"]) == 0
    assert read_entries(home, "user") == [BINS, refused]
    with closing(sqlite3.connect(home / "memsys" / "history-progress.db")) as db:
        assert db.execute("SELECT count(*) FROM watched WHERE trace != ''").fetchone() == (1,)


@pytest.mark.parametrize("session", [None, "his"])
def test_erasing_reaches_a_user_who_has_no_memories_and_was_never_imported(workspace, home, session):
    record_chat(home, "his", CAT, source="slack", user="ben")
    record_chat(home, "other", BIKE, source="slack", user="ben")
    workspace.memory.erase(replace(BEN, session=session))
    workspace.reconcile()
    assert turns(workspace, BEN) == ([BIKE] if session else [])


def test_what_an_erased_session_only_repeated_stays(workspace, home):
    for session in ("s1", "s2"):
        workspace.memory.remember(CAT, replace(LOCAL, session=session))
        record_chat(home, session, f"In {session}: {CAT}")
    write_file(home, CAT)
    settle(workspace)
    workspace.memory.erase(replace(LOCAL, session="s1"))
    assert (turns(workspace), read_entries(home, "user")) == ([f"In s2: {CAT}"], [CAT])


def test_a_correction_spares_what_is_still_right(workspace, home):
    wrong = "The staging server in Frankfurt is rebuilt by Argo every Sunday."
    right = wrong.replace("Sunday", "Monday")
    id = workspace.memory.remember(f"{wrong} {BINS}", LOCAL).id
    record_chat(home, "s1", wrong, BINS, right)
    settle(workspace)
    workspace.memory.correct(id, f"{right} {BINS}", LOCAL)
    assert turns(workspace) == [BINS, right]


def test_a_removed_entry_takes_its_turns_but_not_what_the_files_still_say(workspace, home):
    record_chat(home, "s1", CAT, BINS, BIKE)
    write_file(home, f"{BINS} {CAT}", BIKE)
    settle(workspace)
    write_file(home, extended := f"{BINS} The gate code changes monthly.")
    settle(workspace)
    assert (turns(workspace), read_entries(home, "user")) == ([BINS], [extended])


@pytest.mark.parametrize("is_also_said", [False, True])
def test_a_removed_entry_leaves_no_wording_in_the_memory_it_was_merged_into(workspace, home, is_also_said):
    first, second = "The user's cat is called Plumvortex.", "The user has a cat called Plumvortex."
    if is_also_said:
        workspace.memory.remember(first, LOCAL)
    write_file(home, first, second)
    settle(workspace)
    assert [texts(one.wordings) for one in held(home)] == [[second]]
    write_file(home, first)
    settle(workspace)
    assert [(one.text, one.wordings) for one in held(home)] == [(first, ())]
    assert read_entries(home, "user") == [first]


def test_expiry_and_another_store_erase_nothing(workspace, home):
    workspace.memory.remember(CAT, LOCAL, expires=datetime(2100, 1, 1, tzinfo=UTC))
    workspace.memory.remember(BIKE, LOCAL)
    record_chat(home, "s1", CAT, BIKE)
    settle(workspace)
    assert workspace.memory.sweep(at=datetime(2101, 1, 1, tzinfo=UTC)) == 1
    assert turns(workspace) == [BIKE, CAT]
    install(home, store="other.db")
    assert turns(workspace) == [BIKE, CAT]


def test_a_file_that_cannot_be_read_loses_the_text_later(workspace, home):
    id = workspace.memory.remember(CAT, LOCAL).id
    record_chat(home, "s1", CAT)
    write_file(home, f"{BINS} {BIKE} {CAT}")
    settle(workspace)
    (home / "memories" / "MEMORY.md").write_bytes(b"caf\xe9")
    with pytest.raises(MemsysError, match="not UTF-8"):
        workspace.forget(id, LOCAL)
    assert workspace.history.search(CAT, LOCAL) == []
    (home / "memories" / "MEMORY.md").unlink()
    assert main(["hermes", "uninstall"]) == 0
    assert read_entries(home, "user") == [f"{BINS} {BIKE}"]


def test_a_postgresql_store_is_followed_too(home, url):
    install(home, store=url)
    with closing(Workspace(home)) as workspace:
        id = workspace.memory.remember(CAT, LOCAL).id
        record_chat(home, "s1", CAT, BIKE)
        settle(workspace)
        by_library(home, lambda memory: memory.forget(id, LOCAL))
        assert turns(workspace) == [BIKE]


def test_following_a_new_memory_takes_no_more_work_in_a_larger_store(workspace):
    store, records, work = workspace.memory.store, plain_records(LOCAL, 300), []
    for more in (records[:30], records[30:]):
        for part in (more[:-1], more[-1:]):
            with store.writing(LOCAL.owner, "import"):
                store.insert(LOCAL.owner, part)
            steps = sqlite_steps(workspace.memory, workspace.reconcile)
        work.append(steps)
    assert work[0] == pytest.approx(work[1], rel=0.05)
    record_chat(workspace.home, "s1", records[-1].text, BIKE)
    assert len(turns(workspace)) == 2
    workspace.memory.forget(records[-1].id, LOCAL)
    assert turns(workspace) == [BIKE]
