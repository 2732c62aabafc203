"""The real Hermes agent, in its own environment, with a scripted model."""

import os
import subprocess

import pytest
from agent_support import Session, hermes
from helpers import ROOT
from provider_support import files_with, read_entries

from memsys.cli import main

PYTHON = os.environ.get("MEMSYS_TEST_HERMES_PYTHON")
ANA, BEN = ({"platform": "telegram", "user_id": id} for id in ("1", "2"))
CAT = "The user's cat is called Plumvortex."

pytestmark = pytest.mark.skipif(not PYTHON, reason="set MEMSYS_TEST_HERMES_PYTHON to a Python that has hermes-agent")


def call(name, **arguments):
    return lambda _: (name, arguments)


def forget_first(results):
    found = results[-1]["memories"] or results[-1]["closest_but_unlikely"]
    return "memsys_forget", {"id": found[0]["id"]}


def test_the_entry_point_gives_hermes_a_provider():
    code = """from types import SimpleNamespace
from agent.memory_provider import MemoryProvider
from memsys.hermes.plugin import register
register(SimpleNamespace(register_memory_provider=lambda one: print(one.name, isinstance(one, MemoryProvider))))"""
    shown = subprocess.check_output([PYTHON, "-B", "-c", code], env={"PYTHONPATH": str(ROOT), "HOME": "."}, text=True)
    assert shown == "memsys True\n"


def test_hermes_remembers_updates_forgets_and_keeps_users_apart(tmp_path, monkeypatch, capsys):
    home, where = tmp_path / "hermes", "Which city do I live in?"
    monkeypatch.setenv("HERMES_HOME", str(home))
    search = call("memsys_search_sessions", query="city where I live")
    recall = call("memsys_recall", query=where)
    with hermes(PYTHON, home) as play:
        config = home / "config.yaml"
        config.write_text(config.read_text().replace("memory: {", "memory: {memsys_allow_sharing: true, "))
        assert main(["hermes", "install", "--config", "fast"]) == 0
        play("first", Session("I live in Lisbon.", who=ANA))
        play(
            "second",
            told := Session(where, [search], ANA),
            Session("I moved to Porto.", who=ANA),
            changed := Session(where, who=ANA),
            stranger := Session(where, [recall, search], BEN),
            local := Session(where, [recall, search]),
            nobody := Session(where, [recall], {"platform": "api_server"}),
            Session("Hello.", [recall, forget_first], ANA),
            forgotten := Session(where, [recall, search], ANA),
            Session("Take a note.", [call("memory", action="add", target="user", content=CAT)]),
            noted := Session("Hello.", [call("memsys_recall", query="What is my cat called?"), forget_first]),
            last := Session("What is my cat called?"),
        )
    assert "I live in Lisbon." in told.prompt
    assert told.results[0]["messages"][0]["text"] == "I live in Lisbon."
    assert "Porto" in changed.prompt
    assert "Lisbon" not in changed.prompt
    for other in (stranger, local, nobody):
        assert [city for city in ("Lisbon", "Porto") if city in other.prompt + str(other.results)] == []
    assert "Porto" not in forgotten.prompt + str(forgotten.results)
    assert "Lisbon" not in forgotten.prompt

    assert noted.results[0]["memories"][0]["text"] == CAT
    assert "Plumvortex" not in last.prompt
    assert read_entries(home, "user") == []
    assert files_with(home / "memsys", "Porto") == files_with(home / "memsys", "Plumvortex") == []
    assert files_with(home, "Porto"), "Hermes keeps copies of its own, as the manual says"

    assert main(["hermes", "status"]) == main(["hermes", "search", "Lisbon", "--user", "telegram:1"]) == 0
    assert "I live in Lisbon." in capsys.readouterr().out


def test_one_gateway_user_sees_nothing_of_another_until_uninstall(tmp_path, monkeypatch):
    home = tmp_path / "hermes"
    monkeypatch.setenv("HERMES_HOME", str(home))
    notes = [call("memory", action="add", target=target, content=CAT) for target in ("memory", "user")]

    def ben_sees(name):
        play(name, ben := Session("Hello.", [call("session_search", query="Lisbon")], BEN))
        return ben.prompt.count("Plumvortex"), "I live in" in str(ben.results)

    with hermes(PYTHON, home) as play:
        (home / ".env").write_text("TELEGRAM_ALLOWED_USERS=1,2\n")
        play("before", Session("I live in Lisbon.", notes, ANA))
        assert main(["hermes", "install", "--config", "fast"]) == 0
        assert ben_sees("installed") == (0, False)
        assert main(["hermes", "status"]) == main(["hermes", "uninstall"]) == 0
        assert ben_sees("uninstalled") == (2, True)
