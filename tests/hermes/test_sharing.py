"""Hermes' shared files and session search, where a gateway serves several people."""

import json

import hermes_script
import pytest
from provider_support import record_chat

from memsys.cli import main
from memsys.hermes import sharing
from memsys.hermes.config import HermesConfig
from memsys.hermes.worker.service import Request, Worker

TWO = "TELEGRAM_ALLOWED_USERS=1,2\n"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "hermes"))
    (tmp_path / "hermes").mkdir()
    return tmp_path / "hermes"


def is_closed(home):
    config = HermesConfig(home)
    files = [config.get(f"memory.{name}_enabled") for name in ("memory", "user_profile")]
    return files == [False, False] and "session_search" in config.get("agent.disabled_toolsets")


@pytest.mark.parametrize(
    ("name", "text", "is_several"),
    [
        (".env", TWO, True),
        (".env", '\ufeffexport SLACK_ALLOWED_USERS="U1, U2" # the team\r\n', True),
        (".env", "TELEGRAM_ALLOWED_USERS=1\nSLACK_ALLOWED_USERS=U2", True),
        (".env", "SIGNAL_ALLOWED_USERS=*", True),
        (".env", "GATEWAY_ALLOW_ALL_USERS=true", True),
        (".env", "DISCORD_ALLOWED_ROLES=77", True),
        (".env", "TELEGRAM_GROUP_ALLOWED_CHATS=-100", True),
        ("config.yaml", "platforms: {whatsapp: {extra: {allow_from: [15550001, 15550002]}}}", True),
        ("config.yaml", "gateway: {allow_all_users: true}", True),
        ("gateway.json", '{"platforms": {"wecom": {"extra": {"allow_from": "a,b"}}}}', True),
        ("pairing/slack-approved.json", '{"U1": {}, "U2": {}}', True),
        ("platforms/pairing/slack-approved.json", '{"U1": {}}', False),
        (".env", "TELEGRAM_ALLOWED_USERS=1\nGATEWAY_ALLOWED_USERS=1,\nGATEWAY_ALLOW_ALL_USERS=false", False),
        (".env", f"# {TWO}", False),
        ("config.yaml", "discord: {allowed_channels: ''}", False),
    ],
)
def test_whom_the_gateway_admits(home, name, text, is_several):
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_text(text, "utf-8")
    assert bool(sharing.close(home)) == is_closed(home) == is_several


@pytest.mark.parametrize(
    ("second", "is_several"),
    [
        ({"source": "telegram", "user": "2"}, True),
        ({"source": "telegram", "user": "1", "chat_type": "group"}, True),
        ({"source": "telegram", "user": "1", "chat_type": "dm"}, False),
        ({"source": "cli"}, False),
        ({"source": "webhook", "user": "webhook:deploys", "chat_type": "webhook"}, False),
    ],
)
def test_whom_the_gateway_has_served(home, second, is_several):
    record_chat(home, "first", "Hello.", source="telegram", user="1")
    record_chat(home, "second", "Hello.", **second)
    assert bool(sharing.close(home)) == is_several


@pytest.mark.parametrize(
    "text",
    [
        "",
        "model: x # kept\n",
        "memory:\n    memory_enabled: true  # kept\n    nudge_interval: 010\nagent:\n    max_turns: 9\n",
        "memory:\n  memory_enabled: false\nagent:\n  disabled_toolsets: [] # kept\n",
        "agent:\n  disabled_toolsets: [web, tts]\n",
        "toolsets:\n- memory\nagent:\n  disabled_toolsets:\n  - web # kept\n  - tts\n",
        "agent:\n  disabled_toolsets:\n    - session_search\n",
        "memory: {nudge_interval: 0}\nagent: {max_turns: 9} # kept\n",
        "\ufeffmodel: é\r\nmemory:\r\n  user_profile_enabled: true\r\n",
    ],
)
def test_any_shape_of_config_is_closed_and_restored_to_the_byte(home, text):
    (home / ".env").write_text(TWO)
    (home / "config.yaml").write_bytes(text.encode())
    assert sharing.close(home)
    assert is_closed(home)
    assert not sharing.close(home)
    sharing.restore(home)
    assert (home / "config.yaml").read_bytes() == text.encode()


@pytest.mark.parametrize("text", ["", "memory: {memory_enabled: true}\nagent: {disabled_toolsets: []}"])
def test_it_is_restored_after_hermes_has_rewritten_its_config(home, text):
    (home / ".env").write_text(TWO)
    (home / "config.yaml").write_text(text)
    sharing.close(home)
    hermes_script.run(home, "from hermes_cli import config\nconfig.save_config(config.load_config())")
    assert is_closed(home)
    sharing.restore(home)
    assert "MEMORY.md, USER.md, session_search" in sharing.exposure(home)


def test_status_fails_while_anything_is_shared(home, capsys):
    assert main(["hermes", "install", "--config", "fast"]) == 0
    assert not is_closed(home)
    (home / ".env").write_text(TWO)
    assert main(["hermes", "status"]) == 1
    assert main(["hermes", "install"]) == main(["hermes", "status"]) == 0
    assert "Turned off MEMORY.md, USER.md, session_search" in capsys.readouterr().out
    HermesConfig(home).change({"agent.disabled_toolsets": ["web"]})
    assert main(["hermes", "status", "--json"]) == 1
    assert "through session_search" in json.loads(capsys.readouterr().out)["problems"][0]
    assert main(["hermes", "install"]) == main(["hermes", "uninstall"]) == 0
    assert HermesConfig(home).values == {"memory": {"provider": ""}, "agent": {"disabled_toolsets": ["web"]}}


def test_people_may_choose_to_share(home):
    (home / ".env").write_text(TWO)
    assert main(["hermes", "install", "--config", "fast"]) == 0
    HermesConfig(home).change({sharing.ALLOWED: True})
    assert main(["hermes", "install"]) == main(["hermes", "status"]) == 0
    assert HermesConfig(home).values == {"memory": {"provider": "memsys", "memsys_allow_sharing": True}}


def test_the_provider_closes_it_when_a_second_person_turns_up(home):
    assert main(["hermes", "install", "--config", "fast"]) == 0
    service = Worker(home)
    for session, user, is_expected in (("a", "x@y.org/1", False), ("b", "x@y.org/1", False), ("c", "2", True)):
        caller = {"platform": "email", "user_id": user, "session_id": session}
        service.submit(Request(op="session", caller=caller), lambda **_: None)
        service.finish()
        assert is_closed(home) == is_expected
