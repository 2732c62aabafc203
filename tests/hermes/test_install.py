import json
from pathlib import Path

import pytest
from provider_support import LOCAL, held, opened

from memsys.cli import main
from memsys.hermes.config import HermesConfig, parse_yaml
from memsys.hermes.plugin.failures import note_failure
from memsys.hermes.plugin.settings import Settings

CONFIG = """# My settings
model:
    provider: honcho   # not the memory's
    stream: yes
toolsets:
- memory
memory:
    # Chosen in March
    provider: honcho   # was slow
    nudge_interval: 010
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "my hermes"))
    (tmp_path / "my hermes").mkdir()
    return tmp_path / "my hermes"


def hermes(*arguments):
    return main(["hermes", *arguments])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".db" not in path.name}


def test_install_changes_one_word_and_uninstall_changes_it_back(home):
    (home / "config.yaml").write_text(CONFIG)
    (home / "config.yaml").chmod(0o640)
    assert hermes("install", "--config", "fast") == 0
    assert (home / "config.yaml").read_text() == CONFIG.replace("honcho   # was", "memsys   # was")
    assert (home / "config.yaml").stat().st_mode & 0o777 == 0o640
    assert "register_memory_provider" in (home / "plugins" / "memsys" / "__init__.py").read_text()[:8192]
    first = contents(home)
    assert hermes("install") == 0
    assert contents(home) == first
    with opened(home) as memory:
        memory.remember("I live in Lisbon.", LOCAL)
    assert hermes("uninstall") == hermes("uninstall") == 0
    assert (home / "config.yaml").read_text() == CONFIG
    assert not (home / "plugins" / "memsys").exists()
    assert len(held(home)) == 1
    assert hermes("status") == 1


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment",
        "model: x # no final newline",
        "memory:\nmodel: x # kept\n",
        "memory: # kept\n\n    # about the limit\n    user_char_limit: 9\n",
        "memory:\n  provider: # kept\n",
        "memory:\n  provider: ''\n  provider: mem0 # kept\n",
        "memory: {provider: 'mem0', user_char_limit: 9} # kept\n",
        "memory: {user_char_limit: 9} # kept\n",
        "memory: null\nmodel: x # kept\n",
        "\ufeffmodel: é # kept\r\nmemory:\r\n  user_char_limit: 9\r\n",
    ],
)
def test_any_shape_of_config_keeps_its_values_and_comments(home, text):
    path = home / "config.yaml"
    path.write_bytes(text.encode())
    before = parse_yaml(text.encode()) or {}
    HermesConfig(home).select("memsys")
    after = path.read_bytes().decode()
    assert parse_yaml(after.encode()) == before | {"memory": (before.get("memory") or {}) | {"provider": "memsys"}}
    assert after.count("#") == text.count("#")
    assert after.count("\r") == (after.count("\n") if "\r" in text else 0)


@pytest.mark.parametrize("raw", [b"key: sk-hunter2: [\n", b"- a list\n", b"memory: 3\n", "a: b".encode("utf-16")])
def test_a_broken_config_is_named_and_left_alone(home, raw, capsys):
    (home / "config.yaml").write_bytes(raw)
    assert hermes("install", "--config", "fast") == 2
    error = capsys.readouterr().err
    assert "config.yaml" in error
    assert "hunter2" not in error
    assert contents(home) == {home / "config.yaml": raw}


@pytest.mark.parametrize("arguments", [["--config", "absent.toml"], ["--config", "fast", "--store", "notes.txt"]])
def test_a_failed_install_does_not_switch_hermes_over(home, arguments):
    Path("notes.txt").write_text("This is not a database, and must not become one.")
    assert hermes("install", *arguments) == 2
    assert contents(home) == {}


def test_paths_are_recorded_whole_and_privately(home):
    Path("mine.toml").write_text('extends = "fast"')
    assert hermes("install", "--config", "mine.toml", "--store", "mine.db") == 0
    settings = Settings.read(home)
    assert (settings.config, settings.store) == (str(Path.cwd() / "mine.toml"), str(Path.cwd() / "mine.db"))
    assert (home / "memsys" / "settings.json").stat().st_mode & 0o777 == 0o600


def test_uninstall_leaves_a_provider_chosen_since(home):
    hermes("install", "--config", "fast")
    HermesConfig(home).select("mem0")
    assert hermes("uninstall") == 0
    assert HermesConfig(home).provider == "mem0"


def test_status_finds_what_install_mends(home, capsys):
    hermes("install", "--config", "fast")
    (home / "plugins" / "memsys" / "link.py").write_text("# of an earlier version")
    for _ in range(2):
        note_failure(home, "turn", "the disk is full")
    capsys.readouterr()
    assert hermes("status", "--json") == 1
    found = json.loads(capsys.readouterr().out)
    assert "another version" in found["problems"][0]
    assert [(one["times"], one["cause"]) for one in found["failures"]] == [(2, "the disk is full")]
    assert hermes("install") == hermes("status") == 0


def test_status_shows_no_password(home, url, capsys):
    assert hermes("install", "--config", "fast", "--store", f"{url}&password=hunter2") == hermes("status") == 0
    shown = capsys.readouterr().out
    assert "postgresql://" in shown
    assert "hunter2" not in shown
