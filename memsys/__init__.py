"""Measure, tune and gate the long-term memory of AI agents, with a reference engine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memsys.engine.config import Config
    from memsys.engine.errors import InvalidInputError, MemsysError, NotFoundError
    from memsys.engine.memory import Memory
    from memsys.engine.records import Hit, Outcome, Scope

__all__ = ["Config", "Hit", "InvalidInputError", "Memory", "MemsysError", "NotFoundError", "Outcome", "Scope"]

_HOMES = {
    "Config": "config",
    "Hit": "records",
    "InvalidInputError": "errors",
    "Memory": "memory",
    "MemsysError": "errors",
    "NotFoundError": "errors",
    "Outcome": "records",
    "Scope": "records",
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that `import memsys` and `memsys --help` are instant.
    if name not in _HOMES:
        raise AttributeError(f"module 'memsys' has no attribute {name!r}")
    return getattr(import_module(f"memsys.engine.{_HOMES[name]}"), name)
