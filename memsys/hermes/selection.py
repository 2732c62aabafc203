"""Read and change `memory.provider` in Hermes' `config.yaml`, and leave every other line as it is."""

import codecs
import io
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from memsys.engine.errors import InvalidInputError
from memsys.engine.files import replacing
from memsys.hermes.yaml_files import parse_yaml

_PROVIDER = re.compile(r"""(provider["']?[ \t]*:)[ \t]*(?:"[^"\n]*"|'[^'\n]*'|[^\s#,}]+)?""")


class HermesConfig:
    def __init__(self, home: Path) -> None:
        self._path = home / "config.yaml"
        raw = self._path.read_bytes() if self._path.exists() else b""
        self._encoding = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else "utf-8"
        try:
            self._text = raw.decode(self._encoding)
            self._values = parse_yaml(self._text) or {}
        except UnicodeDecodeError:
            raise InvalidInputError(f"{self._path} is not UTF-8, which Hermes requires") from None
        except InvalidInputError as error:
            raise InvalidInputError(f"{self._path}: {error}") from None
        if not isinstance(self._values, dict) or not isinstance(self._values.get("memory") or {}, dict):
            raise InvalidInputError(f"{self._path}: the file and its `memory` must be mappings")

    @property
    def provider(self) -> str:
        return str((self._values.get("memory") or {}).get("provider") or "").strip()

    def select(self, provider: str) -> None:
        if provider == self.provider:
            return
        wanted = {**self._values, "memory": {**(self._values.get("memory") or {}), "provider": provider}}
        text = next((edit for edit in self._edits(provider) if _means(edit, wanted)), None)
        if text is None:
            raise InvalidInputError(f"{self._path}: cannot edit it safely; set memory.provider to {provider!r} by hand")
        with replacing(self._path) as partial:
            partial.write_bytes(text.encode(self._encoding))
            if self._path.exists():
                shutil.copymode(self._path, partial)

    def _edits(self, provider: str) -> Iterator[str]:
        """Ways to make the change, gentlest first. Only one that parses to the right values is used."""
        text, newline = self._text, "\r\n" if "\r\n" in self._text else "\n"
        value = provider if re.fullmatch(r"[a-z][\w-]*", provider) else json.dumps(provider)
        for key in _PROVIDER.finditer(text):
            yield f"{text[: key.start()]}{key[1]} {value}{text[key.end() :]}"
        if "memory" not in self._values:
            gap = newline if text and not text.endswith("\n") else ""
            yield f"{text}{gap}memory:{newline}  provider: {value}{newline}"
        for section in re.finditer(r"^memory:[^\r\n]*", text, re.MULTILINE):
            before, after = text[: section.end()], text[section.end() :]
            first_key = re.search(r"^( *)[^\s#]", after, re.MULTILINE)
            yield f"{before}{newline}{(first_key and first_key[1]) or '  '}provider: {value}{after}"
        yaml, rewritten = YAML(), io.StringIO()
        yaml.preserve_quotes, yaml.width = True, 4096
        with suppress(YAMLError):
            document = yaml.load(text) or {}
            document["memory"] = document.get("memory") or {}
            document["memory"]["provider"] = provider
            yaml.dump(document, rewritten)
            yield rewritten.getvalue()


def _means(text: str, wanted: dict[str, Any]) -> bool:
    try:
        return bool(parse_yaml(text) == wanted)
    except InvalidInputError:
        return False
