"""The commands for Hermes Agent. All act on $HERMES_HOME."""

import argparse
import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from memsys.cli.arguments import Commands, Options, add_command, add_json, whole_number
from memsys.cli.printing import print_json, print_table, printable

if TYPE_CHECKING:
    from memsys.core.records import Scope
    from memsys.hermes.workspace import Workspace


def add_commands(commands: Commands) -> None:
    summary = "Give Hermes Agent, at $HERMES_HOME, its long-term memory."
    parser = commands.add_parser("hermes", help=summary, description=summary, epilog="Example: memsys hermes install")
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(name: str, run: Callable[[Options], int | None], example: str, *words: str) -> argparse.ArgumentParser:
        parser = add_command(actions, name, run, f"memsys hermes {name} {example}".strip())
        for word in words:
            parser.add_argument(word, choices=("memory", "user") if word == "file" else None)
        return parser

    parser = add("install", install, "--config fast")
    parser.add_argument("--config", help="default, fast or a TOML file; default: as last installed")
    parser.add_argument("--store", metavar="PATH_OR_URL", help="default: as last installed, or a file in the home")
    add_json(add("status", status, "--json"))
    add("uninstall", uninstall, "")
    add("sync", sync, "")

    add("add", add_entry, 'user "Prefers short answers."', "file", "text")
    add("replace", replace_entry, 'user short "Prefers full answers."', "file", "part", "text")
    add("remove", remove_entry, 'user "full answers"', "file", "part")
    searching = add("search", search, '"the flat in Porto"', "query")
    for parser in (searching, add("forget", forget, "3f2a9c1e0b7d4a55a1c2e3f405162738", "id")):
        parser.add_argument("--user", default="default", help="as `memsys hermes status` names them")
    for parser, k in ((searching, 5), (add("skills", skills, '"publish a release"', "task"), 3)):
        parser.add_argument("-k", type=whole_number, default=k, help="the most to show; default: %(default)s")


def install(options: Options) -> None:
    """Fetch the models, install the provider and select it in config.yaml."""
    from memsys.hermes.install import install
    from memsys.hermes.sharing import ALLOWED

    _use_installed_models()
    if closed := install(_home(), options.config, options.store):
        print(f"Turned off {printable(closed)}.")
        print(f"Each person keeps their own memories. If they may share, set {ALLOWED}: true and install again.")
    print(f"Installed in {_home()}. Restart Hermes; `memsys hermes status` shows how it is doing.")


def status(options: Options) -> int:
    """Check the provider, and show the last day's failures. Exits with 1 if anything is wrong."""
    from memsys.hermes.status import status

    found = status(_home())
    if options.json:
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


def uninstall(options: Options) -> None:
    """Remove the provider and restore the settings that install changed. The memories are kept."""
    from memsys.hermes.install import uninstall

    _use_installed_models()
    provider = uninstall(_home()) or "its built-in memory alone"
    print(f"Once restarted, Hermes uses {provider}. No memory was deleted.")


def add_entry(options: Options) -> None:
    """Add an entry to MEMORY.md or USER.md."""
    _edit(lambda workspace: workspace.files.add(options.file, options.text))


def replace_entry(options: Options) -> None:
    """Replace the one entry that holds a part of a text."""
    _edit(lambda workspace: workspace.files.replace(options.file, options.part, options.text))


def remove_entry(options: Options) -> None:
    """Remove the one entry that holds a part of a text."""
    _edit(lambda workspace: workspace.files.remove(options.file, options.part))


def forget(options: Options) -> None:
    """Erase a memory from the store, the built-in files and the imported sessions."""
    with _open() as workspace:
        similar = workspace.forget(options.id, _scope(options))
    print(f"Forgot {options.id}.")
    if similar:
        print_table(("id", "similar, and kept"), ((hit.id, hit.text) for hit in similar))


def search(options: Options) -> None:
    """Search past sessions by meaning and keyword."""
    with _open() as workspace:
        workspace.history.update()
        hits = workspace.search(options.query, _scope(options), options.k)
    rows = ((f"{hit.created.astimezone():%Y-%m-%d}", hit.scope.session, hit.source, hit.text) for hit in hits)
    print_table(("date", "session", "from", "text"), rows)


def skills(options: Options) -> None:
    """Find the skills that suit a task."""
    with _open() as workspace:
        found = workspace.skills.find(options.task, options.k)
    print_table(("skill", "description"), ((skill.name, skill.description) for skill in found))


def sync(options: Options) -> None:
    """Clear the built-in files and the imported sessions of what was forgotten or corrected while Hermes was off."""
    with _open() as workspace:
        workspace.reconcile()
    print("The store, the files and the imported sessions agree.")


def _edit(change: Callable[["Workspace"], object]) -> None:
    with _open() as workspace:
        change(workspace)
        workspace.reconcile()
    print("Saved. Hermes shows it from its next session.")


def _home() -> Path:
    from memsys.hermes.plugin.settings import hermes_home

    return hermes_home().resolve()


def _open() -> "closing[Workspace]":
    from memsys.hermes.workspace import Workspace

    _use_installed_models()
    return closing(Workspace(_home()))


def _use_installed_models() -> None:
    """Hermes' terminal can have another HOME, and so another cache."""
    from memsys.hermes.workspace import read_settings
    from memsys.models.download import cache_folder

    folder = read_settings(_home()).environment.get("MEMSYS_CACHE_DIR")
    if folder and Path(folder).is_dir() and Path(folder) != cache_folder():
        os.environ.setdefault("MEMSYS_CACHE_DIR", folder)


def _scope(options: Options) -> "Scope":
    from memsys.hermes.scopes import local_scope

    return replace(local_scope(_home()), user=options.user)
