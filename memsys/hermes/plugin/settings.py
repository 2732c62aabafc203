"""What `memsys hermes install` records in a Hermes home, for the plug-in and the worker."""

import json
import os
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

FORMAT = 1


class SettingsError(ValueError):
    """The file cannot be used. The message quotes none of it, as a store's URL may hold a password."""


def hermes_home() -> Path:
    if named := os.environ.get("HERMES_HOME", "").strip():
        return Path(named).expanduser().absolute()
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local", "hermes")
    return Path.home() / ".hermes"


def data_folder(home: Path) -> Path:
    return home / "memsys"


def settings_file(home: Path) -> Path:
    return data_folder(home) / "settings.json"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults serve a Hermes that found memsys in its own environment, with nothing installed."""

    python: str = sys.executable
    environment: dict[str, str] = field(default_factory=dict)
    config: str = "default"
    store: str = ""
    """Empty for a file in the home, so that a home that is moved or cloned has its own."""
    earlier_provider: str = ""

    @classmethod
    def read(cls, home: Path) -> Self:
        path = settings_file(home)
        try:
            values = json.loads(path.read_bytes())
            if values.pop("format") == FORMAT and all(
                isinstance(value, dict if name == "environment" else str) for name, value in values.items()
            ):
                return cls(**values)
        except FileNotFoundError:
            return cls()
        except (ValueError, TypeError, KeyError, AttributeError):
            pass
        raise SettingsError(f"{path} is not a settings file of format {FORMAT}; delete it and install again")

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n"

    def location(self, home: Path) -> str:
        return self.store or str(data_folder(home) / "memory.db")

    def command(self, *arguments: str) -> list[str]:
        """-P keeps the working folder off the import path."""
        return [self.python, "-P", *arguments]

    def worker_environment(self) -> dict[str, str]:
        """Hermes' import path must not reach another interpreter."""
        foreign = () if self.python == sys.executable else ("PYTHONPATH", "PYTHONHOME")
        return {name: value for name, value in os.environ.items() if name not in foreign} | self.environment
