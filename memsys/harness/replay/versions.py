"""Digests of the code that plays a story, which show whether a resumed run or a remote worker has the same."""

import hashlib
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from memsys.harness.cases.model import digest
from memsys.harness.systems.contract import Factory
from memsys.harness.systems.running import source_files


def system_version(system: str | Factory, files: Iterable[Path] | None, params: object = None) -> str | None:
    """None if a change could go unseen: the system is a server, or uses a value that cannot be read, such as a lock."""
    if files is None:
        return None
    hasher = _DefinitionHasher()
    try:
        hasher.dump((system, params))
    except Exception:
        return None
    imported = (file for package in hasher.packages - {"__main__"} for file in source_files(package))
    own = (file for file in imported if not (file.is_relative_to(sys.prefix) or file.is_relative_to(sys.base_prefix)))
    return hasher.hash.hexdigest() + code_version([*files, *own])


def value_version(value: object) -> str | None:
    """Equal for equal values, also in another process. None if it cannot be read."""
    hasher = _DefinitionHasher()
    try:
        hasher.dump(value)
    except Exception:
        return None
    return hasher.hash.hexdigest()


def code_version(system_files: Iterable[Path]) -> str:
    """Of memsys, the system's own files, and the modules in the working folder, which it or a config may import."""
    return _own_code() + _contents({*system_files, *Path.cwd().glob("*.py")})


@cache
def _own_code() -> str:
    files = Path(__file__).parents[2].rglob("*")
    return _contents(file for file in files if file.suffix in (".py", ".toml", ".sql", ".npz"))


def _contents(files: Iterable[Path]) -> str:
    """Whatever their paths, which differ between machines."""
    digests = []
    for path in files:
        with suppress(OSError), path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(" ".join(sorted(digests)))


class _DefinitionHasher(cloudpickle.Pickler):  # type: ignore[misc]
    """Hashes a factory that has no file, with every function and value that it uses. Nothing is stored or loaded.

    It leaves out what differs when a new process runs the same notebook cell.
    """

    def __init__(self) -> None:
        self.hash, self.packages = hashlib.sha256(), set[str]()
        super().__init__(SimpleNamespace(write=self.hash.update))

    def persistent_id(self, value: object) -> object:
        if isinstance(value, ModuleType | FunctionType | type):
            module = value.__name__ if isinstance(value, ModuleType) else value.__module__
            self.packages.add(str(module).partition(".")[0])
        if isinstance(value, CodeType):  # without its file name and line numbers
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        # Equal strings are pickled differently when they are one object.
        return value.encode(errors="surrogatepass") if type(value) is str else None

    def reducer_override(self, value: object) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            # A class that is pickled by value has a random id as its last argument but one.
            return reduced[0], reduced[1][:-2], *reduced[2:]
        return reduced
