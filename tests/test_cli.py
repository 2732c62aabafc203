"""The commands for people, as a person would use them."""

import io
import json
from pathlib import Path

import pytest

from memsys.cli import main


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setenv("MEMSYS_CONFIG", "fast")

    def call(*arguments, status=0):
        assert main(arguments) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return call


def test_a_memory_from_remember_to_forget(run):
    id = run("remember", "My dentist is Dr Amaral.", "--json")["id"]
    run("backup", "monday.bak")
    assert run("correct", id[:8], "My dentist is Dr Amorim.").startswith("stored")
    assert "dense" in run("recall", "Who is my dentist?", "--explain")
    assert [hit["text"] for hit in run("recall", "Who is my dentist?", "--json")] == ["My dentist is Dr Amorim."]
    assert [one["state"] for one in run("history", id, "--json")] == ["corrected", "active"]
    assert ("Amaral" in run("list"), "Amaral" in run("list", "--all")) == (False, True)
    run("export", "me.json")
    assert run("import", "me.json", "--user", "ben") == "2 stored (imported)\n"
    run("forget", id)
    assert run("forget", "--all", "--user", "ben", "--json") == {"erased": 2}
    run("restore", "monday.bak")
    assert run("list", "--all", "--json") == run("doctor", "--json") == []
    assert [one["action"] for one in run("audit", "--user", "default", "--json")][::4] == ["remember", "forget"]


def test_a_rejection_exits_with_1_and_does_not_repeat_the_secret(run):
    assert "marble" not in run("remember", "The wifi password is Tr0ut-marble-91", status=1)


def test_stored_text_cannot_drive_the_terminal(run):
    run("remember", "I keep bees\x1b[2J in\nGhent.")
    assert "bees\\x1b[2J in\\nGhent" in run("list")


def test_a_mistyped_store_is_not_created(run):
    assert "there is no store at" in run("list", "--store", "memroy.db", status=2)
    assert not Path("memroy.db").exists()


def test_the_default_store_is_in_the_users_data_folder(run, monkeypatch, tmp_path):
    monkeypatch.delenv("MEMSYS_STORE")
    monkeypatch.setattr("memsys.cli.arguments.user_data_path", lambda name, appauthor: tmp_path / "data" / name)
    run("remember", "I keep bees.", "--expires", "2020-01-01", "--at", "2019-01-01")
    assert (tmp_path / "data" / "memsys").stat().st_mode & 0o777 == 0o700
    assert run("sweep", "--json") == {"purged": 1}


def test_piped_bytes_that_are_not_text_are_refused(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"S\xe3o Paulo"), "utf-8"))
    assert run("remember", "-", status=2) == "memsys: standard input is not utf-8 text\n"
