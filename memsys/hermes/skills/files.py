"""Find and read the `SKILL.md` files that Hermes would offer."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memsys.core.errors import InvalidInputError
from memsys.hermes.config import nested, parse_yaml, strings
from memsys.hermes.files.format import read_text

_FRONT_MATTER = re.compile(r"---[^\S\n]*\n(.*?)^---[^\S\n]*$", re.DOTALL | re.MULTILINE)
_PLAIN_FIELD = re.compile(r"^(\w+):(.*)$", re.MULTILINE)
_NOT_SKILLS = {".git", ".github", ".hub", ".archive", ".venv", "venv", "node_modules", "site-packages", "__pycache__"}
_NOT_SKILLS |= {".tox", ".nox", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_SUPPORT_FOLDERS = {"references", "templates", "assets", "scripts"}
_PLATFORMS = {"macos": "darwin", "windows": "win32"}
_MAX_NAME, _MAX_DESCRIPTION, _MAX_FRONT_MATTER, _MAX_BODY = 64, 1_024, 20_000, 100_000


@dataclass(frozen=True, slots=True)
class SkillFile:
    path: Path
    name: str
    description: str
    tags: list[str]
    body: str
    runs_here: bool


def skill_paths(home: Path, external: object) -> Iterator[Path]:
    """Those of the home first, since they win over external ones of the same name."""
    visited: set[Path] = set()
    for root in ("skills", *strings(external)):
        for folder, children, files in os.walk(home / _expanded(root), followlinks=True):
            real = Path(folder).resolve()
            if real in visited:
                children.clear()
                continue
            visited.add(real)
            is_skill = "SKILL.md" in files
            children[:] = sorted(set(children) - _NOT_SKILLS - (_SUPPORT_FOLDERS if is_skill else set()))
            if is_skill:
                yield Path(folder, "SKILL.md")


def read_skill(path: Path) -> SkillFile:
    text = read_text(path)
    found = _FRONT_MATTER.match(text)
    if not found or len(found[1]) > _MAX_FRONT_MATTER:
        raise InvalidInputError(
            f"{path} must open with front matter between --- lines, of at most {_MAX_FRONT_MATTER:,} characters"
        )
    fields = _fields(found[1])
    if not (description := _line(fields.get("description"), _MAX_DESCRIPTION)):
        raise InvalidInputError(f"{path} has no description in its front matter")
    platforms = tuple(_PLATFORMS.get(name.lower(), name.lower()) for name in strings(fields.get("platforms")))
    return SkillFile(
        path=path,
        name=_line(fields.get("name"), _MAX_NAME) or path.parent.name,
        description=description,
        tags=strings(nested(fields, "metadata", "hermes", "tags") or fields.get("tags")),
        body=text[found.end() :].strip()[:_MAX_BODY],
        runs_here=not platforms or sys.platform.startswith(platforms),
    )


def _fields(front_matter: str) -> dict[str, Any]:
    try:
        fields = parse_yaml(front_matter)
    except InvalidInputError:
        # As in Hermes, which so accepts a description with an unquoted colon.
        plain = {key: value.strip() for key, value in _PLAIN_FIELD.findall(front_matter)}
        return plain | {"platforms": re.findall(r"\w+", plain.get("platforms", ""))}
    return fields if isinstance(fields, dict) else {}


def _line(value: object, limit: int) -> str:
    return " ".join(" ".join(strings(value)).encode("utf-8", "replace").decode().split())[:limit]


def _expanded(folder: str) -> str:
    # Unlike Path.expanduser, this leaves an unknown user's ~ alone.
    return os.path.expanduser(os.path.expandvars(folder))  # noqa: PTH111
