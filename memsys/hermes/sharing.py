"""Hermes shows its built-in files and its `session_search` to everyone. Where it serves several people, they go off."""

import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dotenv import dotenv_values

from memsys.core.errors import InvalidInputError
from memsys.hermes.config import HermesConfig, strings
from memsys.hermes.history.progress import Progress
from memsys.hermes.history.state_db import reading
from memsys.hermes.scopes import LOCAL_PLATFORMS, LOCAL_USER

ALLOWED = "memory.memsys_allow_sharing"
_EARLIER = "memory.memsys_restores"
# Hermes drops a null when it saves its config.
_UNSET = "unset"
_FILES = {"memory.memory_enabled": "MEMORY.md", "memory.user_profile_enabled": "USER.md"}
_TOOLSETS, _SEARCH = "agent.disabled_toolsets", "session_search"

# Hermes' settings have these endings on every platform, as variables and as keys.
_PEOPLE = re.compile(r"(?:allowed_users|allow_?from)$", re.IGNORECASE)
_GROUPS = re.compile(
    r"(?:allow_all_users|allowed_(?:roles|channels|chats|rooms|groups)|group_allow(?:ed_users|_from))$", re.IGNORECASE
)
_OFF = ("", "0", "false", "no", "off")
_NOT_PEOPLE = (*LOCAL_PLATFORMS, "cron", "subagent", "tool", "webhook", "msgraph_webhook", "homeassistant")


def exposure(home: Path) -> str:
    """What one person can see of another, and how it is known that there are several; nothing if all is well."""
    config = HermesConfig(home)
    shared = [file for name, file in _FILES.items() if config.get(name) is not False]
    if _SEARCH not in _disabled(config):
        shared.append(_SEARCH)
    if shared and config.get(ALLOWED) is not True and (sign := _sign_of_several(home, config)):
        return f"{', '.join(shared)}, which everyone shares ({sign})"
    return ""


def close(home: Path) -> str:
    """Turn off what is exposed, and return that. The earlier values are kept beside the new ones."""
    if exposed := exposure(home):
        config = HermesConfig(home)
        wanted: dict[str, Any] = {name: False for name in _FILES if config.get(name) is not False}
        if _SEARCH not in _disabled(config):
            wanted[_TOOLSETS] = [_SEARCH, *strings(config.get(_TOOLSETS))]
        earlier = {name: _UNSET if config.get(name) is None else config.get(name) for name in wanted}
        config.change(wanted | {_EARLIER: _earlier(config) | earlier})
    return exposed


def restore(home: Path) -> None:
    """Undo `close`, but not what was edited since."""
    config = HermesConfig(home)
    earlier = {name: None if value == _UNSET else value for name, value in _earlier(config).items()}
    wanted = {name: earlier[name] for name in _FILES if name in earlier and config.get(name) is False}
    if _TOOLSETS in earlier:
        others = [name for name in _disabled(config) if name != _SEARCH]
        wanted[_TOOLSETS] = earlier[_TOOLSETS] if others == strings(earlier[_TOOLSETS]) else others
    config.change({_EARLIER: None} | wanted)


def paired(home: Path) -> set[str]:
    """Those whom `hermes pairing approve` let in, which needs no restart."""
    files = [path for folder in ("pairing", "platforms/pairing") for path in home.glob(f"{folder}/*-approved.json")]
    return {user for path in files for user in _json(path)}


def _sign_of_several(home: Path, config: HermesConfig) -> str:
    """Two accounts count as two people, since nothing says that they are one."""
    # Hermes accepts Latin-1 too, and the names that matter are ASCII.
    text = (home / ".env").read_text("utf-8-sig", "replace") if (home / ".env").exists() else ""
    variables = dotenv_values(stream=io.StringIO(text))
    people = paired(home)
    for name, value in _settings([dict(os.environ), variables, config.values, _json(home / "gateway.json")]):
        listed = {part.strip() for item in strings(value) for part in item.split(",")}
        listed = {part for part in listed if part.lower() not in _OFF}
        if (listed and _GROUPS.search(name)) or ("*" in listed and _PEOPLE.search(name)):
            return f"{name} is set"
        if _PEOPLE.search(name):
            people |= listed
    if len(people) > 1:
        return f"the gateway admits {len(people)} accounts"
    seen = {(platform, user) for platform, user in _speakers(home) if platform not in _NOT_PEOPLE}
    if any(user is None for _, user in seen):
        return "the gateway has served a group"
    return f"the gateway has served {len(seen)} accounts" if len(seen) > 1 else ""


def _speakers(home: Path) -> Iterator[tuple[str | None, str | None]]:
    """Platforms and users, with None for a group."""
    for _, name in Progress(home).owners():
        if name != LOCAL_USER:
            platform, user = re.split("[:/]|$", name, maxsplit=1)
            yield unquote(platform), None if "/" in name else unquote(user)
    if (home / "state.db").exists():
        with reading(home / "state.db") as db:
            for session in db.sessions():
                if session.is_group or session.user_id:
                    yield session.source, None if session.is_group else session.user_id


def _settings(tree: object) -> Iterator[tuple[str, object]]:
    if isinstance(tree, dict):
        yield from ((str(name), value) for name, value in tree.items())
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _settings(branch)


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        raise InvalidInputError(
            f"{path} is not a JSON object, so there is no telling whom the gateway serves"
        ) from None


def _disabled(config: HermesConfig) -> list[str]:
    """Hermes reads only a list here."""
    return strings(listed) if isinstance(listed := config.get(_TOOLSETS), list) else []


def _earlier(config: HermesConfig) -> dict[str, Any]:
    return earlier if isinstance(earlier := config.get(_EARLIER), dict) else {}
