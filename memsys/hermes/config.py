"""Read YAML as Hermes does, and read and change its `config.yaml`."""

import codecs
import io
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from memsys.core.errors import InvalidInputError
from memsys.core.files import replacing

_VALUE = r""""[^"\n]*"|'[^'\n]*'|\[[^]\n]*]|\{[^}\n]*}|[^\s#,}]+"""


class _LastKeyWins(SafeConstructor):
    def check_mapping_key(self, *_: Any) -> bool:
        return True


def parse_yaml(source: str | bytes) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.version = _LastKeyWins, (1, 1)
    try:
        return yaml.load(source)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        # The parser's own message quotes the line, which may hold an API key.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InvalidInputError(f"not valid YAML{place}") from None


_parsed = lru_cache(maxsize=1)(parse_yaml)
"""Every turn reads the config, and parsing a whole one takes longer than the rest of the turn."""


def strings(value: object) -> list[str]:
    """Hermes takes one value wherever it takes a list."""
    listed = value if isinstance(value, list) else [value]
    return [text for item in listed if isinstance(item, str | int | float) and (text := str(item).strip())]


def nested(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def read_config(home: Path, *sections: str) -> dict[str, Any]:
    """Each of `sections` is a mapping, or is absent."""
    path = home / "config.yaml"
    try:
        values = deepcopy(_parsed(path.read_bytes())) or {}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from None
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None
    for name in sections:
        if not isinstance(values, dict) or not isinstance(values.get(name) or {}, dict):
            raise InvalidInputError(f"{path}: the file and its `{name}` must be mappings")
    return dict(values)


class HermesConfig:
    """For changing settings, with every other line left as it is."""

    def __init__(self, home: Path) -> None:
        self._path = home / "config.yaml"
        raw = self._path.read_bytes() if self._path.exists() else b""
        self._encoding = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else "utf-8"
        try:
            self._text = raw.decode(self._encoding)
        except UnicodeDecodeError:
            raise InvalidInputError(f"{self._path} is not UTF-8, which Hermes requires") from None
        self.values = read_config(home, "memory", "agent")

    def get(self, name: str) -> Any:
        """A name is `section.key`."""
        return nested(self.values, *name.split("."))

    @property
    def provider(self) -> str:
        return str(self.get("memory.provider") or "").strip()

    def select(self, provider: str) -> None:
        if provider != self.provider:
            self.change({"memory.provider": provider})

    def change(self, settings: Mapping[str, Any]) -> None:
        """All or none are written. None removes a setting."""
        before = self._text
        for name, value in settings.items():
            if value != self.get(name):
                self._set(name, value)
        if self._text != before:
            with replacing(self._path) as partial:
                partial.write_bytes(self._text.encode(self._encoding))
                if self._path.exists():
                    shutil.copymode(self._path, partial)

    def _set(self, name: str, value: Any) -> None:
        section, key = name.split(".")
        wanted = _with_setting({**self.values, section: dict(self.values.get(section) or {})}, section, key, value)
        text = next((edit for edit in self._edits(section, key, value) if _means(edit, wanted)), None)
        if text is None:
            raise InvalidInputError(f"{self._path}: cannot edit it safely; set {name} to {_inline(value)} by hand")
        self._text, self.values = text, wanted

    def _edits(self, section: str, key: str, value: Any) -> Iterator[str]:
        """Ways to make the change, smallest first. Only one that parses to the right values is used."""
        text, newline, shown = self._text, "\r\n" if "\r\n" in self._text else "\n", _inline(value)

        def swapped(pattern: str, template: str) -> Iterator[str]:
            for found in re.finditer(pattern, text, re.MULTILINE):
                yield text[: found.start()] + found.expand(template) + text[found.end() :]

        literal = shown.replace("\\", r"\\")
        if value is None:
            yield from swapped(rf"^(?:{section}:\s*\n)? *{key}:.*\n?", "")
            yield from swapped(rf"^ *{key}:.*\n?", "")
            yield from swapped(rf"{key}: (?:{_VALUE}), ", "")
        else:
            yield from swapped(rf"""({key}["']?[ \t]*:)[ \t]*(?:{_VALUE})?""", rf"\1 {literal}")
            if isinstance(value, list):  # one item a line, with one fewer or a new first one
                yield from swapped(r"^ *- .*\n?", "")
                yield from swapped(r"^( *- )", rf"\g<1>{_inline(value[0]) if value else ''}{newline}\1")
            if section not in self.values:
                gap = newline if text and not text.endswith("\n") else ""
                yield f"{text}{gap}{section}:{newline}  {key}: {shown}{newline}"
            yield from swapped(rf"^{section}:[ \t]*\{{", rf"\g<0>{key}: {literal}, ")
            for found in re.finditer(rf"^{section}:[^\r\n]*", text, re.MULTILINE):
                before, after = text[: found.end()], text[found.end() :]
                first_key = re.search(r"^( *)[^\s#]", after, re.MULTILINE)
                yield f"{before}{newline}{(first_key and first_key[1]) or '  '}{key}: {shown}{after}"
        yaml, rewritten = YAML(), io.StringIO()
        yaml.preserve_quotes, yaml.width = True, 4096
        with suppress(YAMLError):
            yaml.dump(_with_setting(yaml.load(text) or {}, section, key, value), rewritten)
            yield rewritten.getvalue()


def _with_setting(document: dict[str, Any], section: str, key: str, value: Any) -> dict[str, Any]:
    """Changes it in place. None removes the key, and the section too if that leaves it empty."""
    document[section] = document.get(section) or {}
    document[section][key] = value
    if value is None:
        del document[section][key]
        if not document[section]:
            del document[section]
    return document


def _inline(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return value if isinstance(value, str) and re.fullmatch(r"[a-z][\w-]*", value) else json.dumps(value, default=str)


def _means(text: str, wanted: dict[str, Any]) -> bool:
    try:
        return bool((parse_yaml(text) or {}) == wanted)
    except InvalidInputError:
        return False
