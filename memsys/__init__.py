"""Measure, tune and gate the long-term memory of AI agents, with a reference engine.

The names here are public, and every module below is private: see docs/compatibility.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memsys.core.errors import InvalidInputError, MemsysError, ModelError, NotFoundError, StoreError
    from memsys.core.records import Hit, Outcome, Record, Scope
    from memsys.engine import Config, Memory
    from memsys.harness.cases.export import export_cases
    from memsys.harness.evaluate import evaluate
    from memsys.harness.gate.gate import gate
    from memsys.harness.logs.convert import cases_from_logs
    from memsys.harness.results.compare import compare
    from memsys.harness.results.runs import Run
    from memsys.hermes.files.memory_files import MemoryFiles
    from memsys.research.tuning.study import tune

__all__ = [
    "Config",
    "Hit",
    "InvalidInputError",
    "Memory",
    "MemoryFiles",
    "MemsysError",
    "ModelError",
    "NotFoundError",
    "Outcome",
    "Record",
    "Run",
    "Scope",
    "StoreError",
    "cases_from_logs",
    "compare",
    "evaluate",
    "export_cases",
    "gate",
    "tune",
]

_HOMES = {
    "engine": ("Config", "Memory"),
    "core.errors": ("InvalidInputError", "MemsysError", "ModelError", "NotFoundError", "StoreError"),
    "core.records": ("Hit", "Outcome", "Record", "Scope"),
    "harness.cases.export": ("export_cases",),
    "harness.logs.convert": ("cases_from_logs",),
    "harness.evaluate": ("evaluate",),
    "harness.gate.gate": ("gate",),
    "harness.results.compare": ("compare",),
    "harness.results.runs": ("Run",),
    "research.tuning.study": ("tune",),
    "hermes.files.memory_files": ("MemoryFiles",),
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that `import memsys` and `memsys --help` are instant.
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"memsys.{home}"), name)
    raise AttributeError(f"module 'memsys' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
