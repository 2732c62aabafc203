"""What the harness can evaluate, and how a name becomes one."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol, cast

from memsys.engine.config import Config, ModelSpec
from memsys.engine.errors import InvalidInputError
from memsys.engine.memory import Memory
from memsys.engine.records import Scope
from memsys.engine.store.store import is_url
from memsys.engine.text.download import fetch_models
from memsys.engine.text.models import Models, OutputCache
from memsys.engine.write.guard import models_needed
from memsys.harness import baselines
from memsys.harness.cases import Dataset
from memsys.harness.extracting import Extracting
from memsys.harness.hermes_files import HermesFiles
from memsys.harness.scratch import ScratchMemory

ENGINE, EXTRACTION = "memsys", "extraction"


class System(Protocol):
    """An outcome needs only `.id`, and a hit `.id` and `.text`. `close()` is called if there is one."""

    def remember(self, text: str, scope: Scope, /, **options: Any) -> Any: ...
    def recall(self, query: str, scope: Scope, /, **options: Any) -> Iterable[Any]: ...
    def correct(self, id: Any, text: str, scope: Scope, /, **options: Any) -> Any: ...
    def forget(self, id: Any, scope: Scope, /) -> object: ...


Factory = Callable[[Path], object]

_BUILT_IN: dict[str, Callable[[Path, Config, OutputCache], object]] = {
    ENGINE: lambda folder, config, cache: Memory(folder / "memory.db", config, cache),
    EXTRACTION: lambda folder, config, cache: Extracting(Memory(folder / "memory.db", config, cache)),
    "dense": lambda folder, config, cache: baselines.Dense(Models(config.models, cache)),
    "bm25": lambda *_: baselines.Bm25(),
    "recent": lambda *_: baselines.Recent(),
    "hermes-files": lambda *_: HermesFiles(),
    "none": lambda *_: baselines.Nothing(),
}


def default_system(dataset: Dataset) -> str:
    return EXTRACTION if dataset.is_raw_chat else ENGINE


def find_system(name: str, config: Config, cache: OutputCache, database: str | None = None) -> Factory:
    """A built-in name, or `module:factory`. Models are fetched now, so that a failure stops the run at once."""
    if database and (name != ENGINE or not is_url(database)):
        raise InvalidInputError(f"--database takes a postgresql:// URL, and goes with the system {ENGINE} alone")
    if name in _BUILT_IN:
        fetch_models(models_of(name, config))
        # A story's erasures have no place in the ledger of a real store.
        config = config.replace({"ledger": None})
        if database:
            return lambda _: ScratchMemory(database, config, cache)
        return lambda folder: _BUILT_IN[name](folder, config, cache)
    if ":" not in name:
        raise InvalidInputError(f"system {name!r} is neither module:factory nor one of {', '.join(_BUILT_IN)}")
    # As `python -m` does, so that a module in the working folder is found.
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        factory = resolve_name(name)
    except Exception as error:
        raise InvalidInputError(f"cannot import system {name!r}: {type(error).__name__}: {error}") from error
    if not callable(factory):
        raise InvalidInputError(f"system {name!r} must be a function or a class that takes a folder")
    return cast(Factory, factory)


def models_of(name: str, config: Config) -> dict[str, ModelSpec]:
    """The models that a system uses, by role, as far as the harness knows."""
    if name in (ENGINE, EXTRACTION):
        return models_needed(config)
    return {"embedder": config.models.embedder} if name == "dense" else {}


def check_system(system: object) -> System:
    for method in ("remember", "recall", "correct", "forget"):
        if not callable(getattr(system, method, None)):
            raise InvalidInputError(f"{type(system).__name__} is not a system: it has no {method}() method")
    return cast(System, system)
