"""The commands for Hermes Agent. All act on $HERMES_HOME."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from memsys.cli.arguments import Json, MostShown, store_key
from memsys.cli.parsing import Commands
from memsys.cli.printing import print_json, print_table, printable
from memsys.core.errors import MemsysError, StoreError

if TYPE_CHECKING:
    from memsys.core.records import Scope
    from memsys.hermes.workspace import Workspace

BuiltInFile = Annotated[Literal["memory", "user"], Argument(help="MEMORY.md or USER.md")]
User = Annotated[str, Option(help="as `memsys hermes status` names them")]

commands = Commands("Connect agents and people")
actions = commands.group("hermes", "install", help="Give Hermes Agent, at $HERMES_HOME, its long-term memory.")


@actions.add("install", "--config fast")
def install(
    config: Annotated[str | None, Option(help="default, fast or a TOML file; default: as last installed")] = None,
    store: Annotated[
        str | None, Option(help="a path or URL; default: as last installed, or a file in the home")
    ] = None,
) -> None:
    """Fetch the models, install the provider and select it in config.yaml."""
    from memsys.hermes.install import install
    from memsys.hermes.sharing import ALLOWED

    if closed := install(_with_its_models(_home()), config, store):
        print(f"Turned off {printable(closed)}.")
        print(f"Each person keeps their own memories. If they may share, set {ALLOWED}: true and install again.")
    print(f"Installed in {_home()}. Restart Hermes; `memsys hermes status` shows how it is doing.")


@actions.add("status", "--json")
def status(json: Json = False) -> int:
    """Check the provider, and show the last day's failures. Exits with 1 if anything is wrong."""
    from memsys.hermes.status import status

    found = status(_home())
    if json:
        print_json(asdict(found) | {"healthy": found.is_healthy})
        return int(not found.is_healthy)
    for name in ("home", "store", "config"):
        print(f"{name + ':':8}{getattr(found, name) or '-'}")
    for rows in filter(None, (found.owners, found.failures)):
        print()
        print_table(list(rows[0]), (list(row.values()) for row in rows))
    print()
    for problem in found.problems:
        print(f"problem: {printable(problem)}")
    print("Working." if found.is_healthy else "Needs attention.")
    return int(not found.is_healthy)


@actions.add("uninstall")
def uninstall() -> None:
    """Remove the provider and restore the settings that install changed. The memories are kept."""
    from memsys.hermes.install import uninstall

    provider = uninstall(_with_its_models(_home())) or "its built-in memory alone"
    print(f"Once restarted, Hermes uses {provider}. No memory was deleted.")


@actions.add("sync")
def sync() -> None:
    """Clear the built-in files and the imported sessions of what was forgotten or corrected while Hermes was off."""
    from memsys.hermes.workspace import catch_up

    catch_up(_with_its_models(_home()))
    print("The store, the files and the imported sessions agree.")


@actions.add("add", 'user "Prefers short answers."')
def add_entry(file: BuiltInFile, text: str) -> None:
    """Add an entry to MEMORY.md or USER.md."""
    with _editing() as workspace:
        workspace.files.add(file, text)


@actions.add("replace", 'user short "Prefers full answers."')
def replace_entry(file: BuiltInFile, part: str, text: str) -> None:
    """Replace the one entry that holds a part of a text."""
    with _editing() as workspace:
        workspace.files.replace(file, part, text)


@actions.add("remove", 'user "full answers"')
def remove_entry(file: BuiltInFile, part: str) -> None:
    """Remove the one entry that holds a part of a text."""
    with _editing() as workspace:
        workspace.files.remove(file, part)


@actions.add("forget", "3f2a9c1e0b7d4a55a1c2e3f405162738")
def forget(id: str, user: User = "default") -> None:
    """Erase a memory from the store, the built-in files and the imported sessions."""
    with _open() as workspace:
        similar = workspace.forget(id, _scope(user))
    print(f"Forgot {id}.")
    if similar:
        print_table(("id", "similar, and kept"), ((hit.id, hit.text) for hit in similar))


@actions.add("search", '"the flat in Porto"')
def search(query: str, user: User = "default", k: MostShown = 5) -> None:
    """Search past sessions by meaning and keyword."""
    with _open() as workspace:
        workspace.history.update()
        hits = workspace.search(query, _scope(user), k)
    rows = ((f"{hit.created.astimezone():%Y-%m-%d}", hit.scope.session, hit.source, hit.text) for hit in hits)
    print_table(("date", "session", "from", "text"), rows)


@actions.add("skills", '"publish a release"')
def skills(task: str, k: MostShown = 3) -> None:
    """Find the skills that suit a task."""
    with _open() as workspace:
        found = workspace.skills.find(task, k)
    print_table(("skill", "description"), ((skill.name, skill.description) for skill in found))


def catch_up_homes(location: str) -> None:
    """If the store is that of $HERMES_HOME, or of the home that it lies in, carry a change to that home's files."""
    from memsys.hermes.plugin.settings import Settings, SettingsError, data_folder, settings_file

    for home in {_home(), Path(location).expanduser().resolve().parent.parent}:
        settings = Settings()
        with suppress(SettingsError, OSError):  # `catch_up` reports it, if the store is this home's
            settings = Settings.read(home)
        # memsys' own default store is also a memsys/memory.db.
        is_home = any(map(os.path.exists, (settings_file(home), data_folder(home) / "history.db")))
        if is_home and store_key(settings.location(home)) == store_key(location):
            from memsys.hermes.workspace import catch_up

            try:
                catch_up(_with_its_models(home))
            except (MemsysError, OSError) as error:
                advice = f"run `memsys hermes sync` for {home} once this is mended"
                raise StoreError(f"the store is changed, but not Hermes' files; {advice}: {error}") from None


@contextmanager
def _editing() -> Iterator["Workspace"]:
    with _open() as workspace:
        yield workspace
        workspace.reconcile()
    print("Saved. Hermes shows it from its next session.")


def _home() -> Path:
    from memsys.hermes.plugin.settings import hermes_home

    return hermes_home().resolve()


def _open() -> "closing[Workspace]":
    from memsys.hermes.workspace import Workspace

    return closing(Workspace(_with_its_models(_home())))


def _with_its_models(home: Path) -> Path:
    """Use the cache that `install` filled: Hermes' terminal can have another HOME, and so another cache."""
    from memsys.hermes.workspace import read_settings
    from memsys.models.download import cache_folder

    folder = read_settings(home).environment.get("MEMSYS_CACHE_DIR")
    if folder and Path(folder).is_dir() and Path(folder) != cache_folder():
        os.environ.setdefault("MEMSYS_CACHE_DIR", folder)
    return home


def _scope(user: str) -> "Scope":
    from memsys.hermes.scopes import local_scope

    return replace(local_scope(_home()), user=user)
