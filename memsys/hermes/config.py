"""Read and change settings in Hermes' `config.yaml`, and leave every other line as it is."""

import codecs
import io
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from memsys.core.errors import InvalidInputError
from memsys.core.files import replacing
from memsys.hermes.yaml_files import parse_yaml

_VALUE = r""""[^"\n]*"|'[^'\n]*'|\[[^]\n]*]|\{[^}\n]*}|[^\s#,}]+"""


class HermesConfig:
    def __init__(self, home: Path) -> None:
        self._path = home / "config.yaml"
        raw = self._path.read_bytes() if self._path.exists() else b""
        self._encoding = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else "utf-8"
        try:
            self._text = raw.decode(self._encoding)
            self.values = parse_yaml(self._text) or {}
        except UnicodeDecodeError:
            raise InvalidInputError(f"{self._path} is not UTF-8, which Hermes requires") from None
        except InvalidInputError as error:
            raise InvalidInputError(f"{self._path}: {error}") from None
        for name in ("memory", "agent"):
            if not isinstance(self.values, dict) or not isinstance(self.values.get(name) or {}, dict):
                raise InvalidInputError(f"{self._path}: the file and its `{name}` must be mappings")

    def get(self, name: str) -> Any:
        """A name is `section.key`."""
        section, key = name.split(".")
        return (self.values.get(section) or {}).get(key)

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
        wanted = {**self.values, section: {**(self.values.get(section) or {}), key: value}}
        if value is None:
            del wanted[section][key]
            if not wanted[section]:
                del wanted[section]
        text = next((edit for edit in self._edits(section, key, value) if _means(edit, wanted)), None)
        if text is None:
            raise InvalidInputError(f"{self._path}: cannot edit it safely; set {name} to {_inline(value)} by hand")
        self._text, self.values = text, wanted

    def _edits(self, section: str, key: str, value: Any) -> Iterator[str]:
        """Ways to make the change, gentlest first. Only one that parses to the right values is used."""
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
            document = yaml.load(text) or {}
            document[section] = document.get(section) or {}
            document[section][key] = value
            if value is None:
                del document[section][key]
                if not document[section]:
                    del document[section]
            yaml.dump(document, rewritten)
            yield rewritten.getvalue()


def _inline(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return value if isinstance(value, str) and re.fullmatch(r"[a-z][\w-]*", value) else json.dumps(value, default=str)


def _means(text: str, wanted: dict[str, Any]) -> bool:
    try:
        return bool((parse_yaml(text) or {}) == wanted)
    except InvalidInputError:
        return False
