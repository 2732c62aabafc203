"""Read YAML as Hermes does, and the parts of its `config.yaml` that concern memory files and skills."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from memsys.core.errors import InvalidInputError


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


def config_section(home: Path, name: str) -> dict[str, Any]:
    path = home / "config.yaml"
    try:
        document = parse_yaml(path.read_bytes()) or {}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from None
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None
    if not isinstance(document, dict) or not isinstance(section := document.get(name) or {}, dict):
        raise InvalidInputError(f"{path}: the file and its `{name}` must be mappings")
    return section
