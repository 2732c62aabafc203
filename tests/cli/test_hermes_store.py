"""The commands for one person's memories, on a store that Hermes uses."""

import json
from pathlib import Path

import pytest

from memsys import Memory, Scope
from memsys.cli import main

CAT, BINS = "My cat is called Plumvortex.", "Bins go out on Tuesday evenings."


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "hermes"))
    monkeypatch.setenv("MEMSYS_CONFIG", "fast")
    return tmp_path / "hermes"


def fill(home, store=None):
    """Install the provider with two entries in USER.md, and give the id of the cat's copy in the store."""
    assert main(["hermes", "install", "--config", "fast", *(["--store", store] if store else [])]) == 0
    assert main(["hermes", "add", "user", CAT]) == main(["hermes", "add", "user", BINS]) == 0
    with Memory.open(store or home / "memsys" / "memory.db", "fast") as memory:
        [id] = [one.id for one in memory.memories(Scope(user="default")) if one.text == CAT]
    return id


def entries(home):
    return (home / "memories" / "USER.md").read_text("utf-8")


@pytest.mark.parametrize("line", ["forget|ID", "forget|--all", "correct|ID|My cat is called Miso."])
def test_a_change_reaches_the_files_of_the_home_that_holds_the_store(home, monkeypatch, line):
    words = line.replace("ID", fill(home)).split("|")
    monkeypatch.setenv("HERMES_HOME", "another")
    assert main([*words, "--store", "hermes/memsys/memory.db"]) == 0
    assert "Plumvortex" not in entries(home)
    assert (BINS in entries(home)) == ("--all" not in words)


def test_a_change_reaches_the_files_from_a_store_outside_the_home(home, location):
    assert main(["forget", fill(home, location), "--store", location]) == 0
    assert entries(home).strip() == BINS


def test_an_imported_memory_can_be_followed_when_a_program_forgets_it(home):
    fill(home)
    store, bike = str(home / "memsys" / "memory.db"), "I ride a green Brompton to work."
    Path("me.json").write_text(json.dumps([{"id": "bike", "text": bike}]))
    assert main(["import", "me.json", "--store", store]) == 0
    (home / "memories" / "USER.md").write_text(f"{BINS} {bike}")
    with Memory.open(store, "fast") as memory:
        memory.forget("bike", Scope(user="default"))
    assert main(["hermes", "sync"]) == 0
    assert entries(home).strip() == BINS


def test_damaged_settings_fail_only_a_change_to_that_homes_store(home, capsys):
    id = fill(home)
    (home / "memsys" / "settings.json").write_text("{")
    assert main(["remember", CAT]) == main(["forget", "--all"]) == 0
    assert main(["forget", id, "--store", "hermes/memsys/memory.db"]) == 2
    out, err = capsys.readouterr()
    assert f"Forgot {id}" in out and "the store is changed, but not Hermes' files" in err


def test_a_folder_named_memsys_is_not_taken_for_a_home(home):
    store = ["--store", "data/memsys/memory.db"]
    assert main(["remember", CAT, *store]) == main(["forget", "--all", *store]) == 0
    assert not home.exists()
    assert {path.name.partition(".")[0] for path in Path("data").rglob("*")} == {"memsys", "memory"}
