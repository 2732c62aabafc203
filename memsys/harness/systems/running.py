"""Start any system by its name, with a time limit on its calls, and stop it afterwards."""

import inspect
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from memsys.core.errors import InvalidInputError, MemsysError
from memsys.core.locations import is_url
from memsys.engine import Config
from memsys.harness.systems.about import without_credentials
from memsys.harness.systems.awaiting import awaited
from memsys.harness.systems.contract import About, Factory, System, as_system
from memsys.harness.systems.parameters import MIN_SCORE, Accepted, Params, for_recall, keywords_of
from memsys.harness.systems.peers.catalogue import launch_of, peers, without_secrets
from memsys.harness.systems.registry import ENGINE, EXEC, find_system, is_server, models_of, name_of, registered
from memsys.harness.systems.time_limit import DEFAULT_TIMEOUT, SET_UP_FACTOR, TimeLimited, within
from memsys.models.inference import Models, OutputCache
from memsys.models.spec import ModelSpec


@dataclass(frozen=True)
class Running:
    open: Callable[..., System]
    """Gives an empty memory for one story, from a folder and parameters. Close it before opening the next."""
    accepts: Callable[[Params], Accepted]
    """Given the parameters that are on offer."""
    about: About | None = None
    models: Mapping[str, ModelSpec] = field(default_factory=dict)
    """By role. A peer's are added as it uses them."""
    files: Sequence[Path] | None = ()
    """Its code outside memsys, as far as can be told; None if it is out of sight."""
    log: Callable[[], str] = lambda: ""
    """The end of a peer's output."""

    @property
    def model_keys(self) -> dict[str, str]:
        return {role: spec.key for role, spec in self.models.items()}


@contextmanager
def running_system(
    name: str | Factory,
    config: Config,
    cache: OutputCache,
    *,
    database: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Iterator[Running]:
    """Takes whatever `--system` does, or a factory. A system that cannot start raises a `MemsysError` at once."""
    if database and (name != ENGINE or not is_url(database)):
        raise InvalidInputError(f"--database takes a postgresql:// URL, and goes with the system {ENGINE} alone")
    if not isinstance(name, str):
        yield Running(_limited(name, timeout), partial(_accepted, name, timeout))
        return
    peer = peers().get(name)
    if not (peer or name.startswith(EXEC)):
        yield _in_process(name, config, cache, database, timeout)
        return
    launch = peer.launch() if peer else launch_of(name.removeprefix(EXEC))
    # FastAPI takes half a second to import.
    from memsys.harness.systems.peers.client import client_of

    with client_of(launch, Models(config.models, cache), timeout, needs_dimension=bool(peer and peer.models)) as client:
        files = () if peer else _named_in(launch.command)
        about, accepted = client.start(), Accepted(client.params, for_recall(client.recall_params))
        yield Running(client.open, lambda _: accepted, about, client.endpoint.used, files, client.log)


def shown_name(system: str | Factory) -> str:
    """A system's name as it may be printed and saved: without a URL's credentials and query, or a command's keys."""
    name = system if isinstance(system, str) else name_of(system)
    name = without_secrets(name) if name.startswith(EXEC) else name
    return without_credentials(name)


def _in_process(name: str, config: Config, cache: OutputCache, database: str | None, timeout: float) -> Running:
    factory = find_system(name, config, cache, database)
    entry = registered().get(name)
    about = About(versions={entry.dist.name: entry.dist.version}) if entry and entry.dist else None
    module, has_factory, _ = (entry.value if entry else name).partition(":")
    files = None if is_server(name) else source_files(module) if has_factory else []
    return Running(
        _limited(factory, timeout), partial(_accepted, factory, timeout), about, models_of(name, config), files
    )


def _limited(factory: Factory, timeout: float) -> Callable[..., System]:
    def open_limited(folder: Path, /, **params: Any) -> System:
        try:
            system = within(timeout * SET_UP_FACTOR, "open", lambda: as_system(factory(folder, **params)))
            return TimeLimited(system, timeout)
        except MemsysError as error:  # it ends the run, and is printed
            error.args = tuple(without_secrets(one) if isinstance(one, str) else one for one in error.args)
            raise

    return open_limited


def _accepted(factory: Factory, timeout: float, params: Params) -> Accepted:
    """The factory's keywords, and those that `recall` names. A function shows its `recall` only by being called."""
    accepted = keywords_of(factory, 1, list(params))
    if inspect.isfunction(recall := inspect.getattr_static(factory, "recall", None)):
        return replace(accepted, at_recall=for_recall(keywords_of(recall, 3).at_open))
    if params.keys() <= {*accepted.at_open, MIN_SCORE} or not params.keys() >= set(accepted.required):
        return accepted

    def opened() -> Accepted:
        with tempfile.TemporaryDirectory(prefix="memsys-") as folder:
            system = awaited(factory(Path(folder), **accepted.split(params)[0]))
            awaited(getattr(system, "close", lambda: None)())
            return replace(accepted, at_recall=for_recall(keywords_of(system.recall, 2).at_open))

    try:
        return within(timeout * SET_UP_FACTOR, "open", opened)
    except Exception as error:
        raise InvalidInputError(f"cannot open the system: {without_secrets(repr(error))}") from None


def source_files(module: str) -> list[Path]:
    """Those of an imported module's whole top-level package."""
    package = sys.modules.get(module.partition(".")[0])
    files = [file for folder in getattr(package, "__path__", ()) for file in Path(folder).rglob("*.py")]
    return files + [Path(file) for file in [getattr(package, "__file__", None)] if file]


def _named_in(command: Sequence[str]) -> list[Path]:
    """The program, and those of its arguments that are files."""
    words = [shutil.which(command[0]) or command[0], *command[1:]]
    return [Path(word) for word in words if os.path.isfile(word)]  # noqa: PTH113 (Path raises for a long word)
