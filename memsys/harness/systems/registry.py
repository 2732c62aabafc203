"""What the harness can evaluate, and how a name becomes one."""

import sys
from collections.abc import Callable, Iterable
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol, cast

from memsys.core.errors import InvalidInputError
from memsys.core.locations import is_url
from memsys.core.records import Scope
from memsys.engine import Config, Memory
from memsys.harness.cases.model import Dataset
from memsys.harness.systems import baselines
from memsys.harness.systems.extracting import Extracting
from memsys.harness.systems.hermes_files import HermesFiles
from memsys.harness.systems.peers.catalogue import peers
from memsys.harness.systems.remote import remote_system
from memsys.harness.systems.scratch import ScratchMemory
from memsys.models.download import fetch_models
from memsys.models.inference import Models, OutputCache
from memsys.models.spec import ModelSpec

ENGINE, EXTRACTION = "memsys", "extraction"
EXEC = "exec:"
ENTRY_POINTS = "memsys.systems"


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
SUMMARIES = {
    ENGINE: "the reference engine",
    EXTRACTION: "the engine, with turns passed through its extraction",
    "dense": "cosine similarity with the engine's embedder",
    "bm25": "keyword search",
    "recent": "the latest writes, whatever the query",
    "hermes-files": "Hermes' own memory files",
    "none": "no memory",
}


def default_system(dataset: Dataset) -> str:
    return EXTRACTION if dataset.is_raw_chat else ENGINE


def find_system(name: str, config: Config, cache: OutputCache, database: str | None = None) -> Factory:
    """One that runs in this process; `running_system` gives any. Models are fetched now, so a failure comes at once."""
    if database and (name != ENGINE or not is_url(database)):
        raise InvalidInputError(f"--database takes a postgresql:// URL, and goes with the system {ENGINE} alone")
    if name in _BUILT_IN:
        fetch_models(models_of(name, config))
        # A story's erasures have no place in the ledger of a real store.
        config = config.replace({"ledger": None})
        if database:
            return lambda _: ScratchMemory(database, config, cache)
        return lambda folder: _BUILT_IN[name](folder, config, cache)
    if is_server(name):
        return remote_system(name)
    entry = registered().get(name)
    if ":" not in name and not entry:
        names = ", ".join([*_BUILT_IN, *peers(), *registered()])
        raise InvalidInputError(f"system {name!r} is neither module:factory nor one of {names}")
    # As `python -m` does, so that a module in the working folder is found.
    if sys.path[:1] != [str(Path.cwd())]:
        sys.path.insert(0, str(Path.cwd()))
    try:
        factory = entry.load() if entry else resolve_name(name)
    except Exception as error:
        raise InvalidInputError(f"cannot import system {name!r}: {type(error).__name__}: {error}") from error
    if not callable(factory):
        raise InvalidInputError(f"system {name!r} must be a function or a class that takes a folder")
    return cast(Factory, factory)


def registered() -> dict[str, EntryPoint]:
    """The factories that installed packages offer. None can take the name of a system that ships with memsys."""
    taken = {*_BUILT_IN, *peers()}
    return {entry.name: entry for entry in entry_points(group=ENTRY_POINTS) if entry.name not in taken}


def is_server(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def models_of(name: str, config: Config) -> dict[str, ModelSpec]:
    """The models that a system uses, by role, as far as the harness knows."""
    if name in (ENGINE, EXTRACTION):
        return config.models_needed()
    return {"embedder": config.models.embedder} if name == "dense" else {}


def check_system(system: object) -> System:
    for method in ("remember", "recall", "correct", "forget"):
        if not callable(getattr(system, method, None)):
            raise InvalidInputError(f"{type(system).__name__} is not a system: it has no {method}() method")
    return cast(System, system)
