"""What the harness can evaluate, and how a name becomes one."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

from memsys.core.errors import InvalidInputError
from memsys.engine import Config, Memory
from memsys.harness.cases.model import Dataset
from memsys.harness.systems import baselines
from memsys.harness.systems.contract import Factory
from memsys.harness.systems.extracting import Extracting
from memsys.harness.systems.hermes_files import HermesFiles
from memsys.harness.systems.parameters import configured
from memsys.harness.systems.peers.catalogue import peers
from memsys.harness.systems.remote import remote_system
from memsys.harness.systems.scratch import ScratchMemory
from memsys.models.download import fetch_models
from memsys.models.inference import Models, OutputCache
from memsys.models.spec import ModelSpec

ENGINE, EXTRACTION = "memsys", "extraction"
EXEC = "exec:"
ENTRY_POINTS = "memsys.systems"
_UNTRIED = "not run against the live service"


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
    if name in _BUILT_IN:
        fetch_models(models_of(name, config))
        # A story's erasures have no place in the ledger of a real store.
        config = config.replace({"ledger": None})
        if database:
            return lambda _, /, **params: ScratchMemory(database, configured(config, params), cache)
        if name in (ENGINE, EXTRACTION):
            return lambda folder, /, **params: _BUILT_IN[name](folder, configured(config, params), cache)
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


def by_name_if_possible(system: object) -> str | Factory:
    """A factory that can be imported becomes its `module:factory`, by which any process can load it."""
    if isinstance(system, str):
        return system
    if not callable(system):
        raise InvalidInputError(
            f"system must be a name, or a class or function that takes a folder, not a {type(system).__name__} object"
        )
    name = name_of(system)
    with suppress(AttributeError, ImportError, ValueError):
        if not name.startswith("__main__:") and resolve_name(name) is system:
            return name
    return system


def name_of(factory: Factory) -> str:
    """A `partial` is named without its arguments, which may hold a key."""
    function = factory.func if isinstance(factory, partial) else factory
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def list_systems() -> list[tuple[str, str, str]]:
    """Name, state and summary. A row with no name is a step that the peer above it still needs."""
    rows = [(name, "ready", summary) for name, summary in SUMMARIES.items()]
    for name, peer in peers().items():
        summary = f"{peer.summary} ({_UNTRIED})" if peer.hosted and _UNTRIED not in peer.summary else peer.summary
        rows.append((name, "not ready" if peer.missing else "ready", summary))
        rows += [("", "", f"  {step}") for step in peer.missing]
    return rows + [(name, "registered", entry.value) for name, entry in registered().items()]


def install_system(name: str) -> str:
    """Builds a peer's own environment, and says what to do next."""
    if peer := peers().get(name):
        peer.install()
        return f"{name} is installed. Next: {'; '.join(peer.missing) or f'memsys eval --system {name}'}"
    if name in SUMMARIES or name in registered():
        return f"{name} needs no installing."
    raise InvalidInputError(f"there is no peer {name!r}; the peers are {', '.join(peers())}")
