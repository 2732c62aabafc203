"""The commands that look after a whole store."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from memsys.cli.arguments import DatasetName, Json, Margins, OutFolder, StoreOptions, check_exclusive
from memsys.cli.hermes import catch_up_homes
from memsys.cli.parsing import Commands
from memsys.cli.printing import print_json, print_table, say

commands = Commands("Look after a store")


@commands.add("backup", "monday.bak")
def backup(file: Path, store: StoreOptions, json: Json = False) -> None:
    """Write a consistent copy of the store, while it is in use."""
    with store.open(any_embedder=True) as memory:
        memory.backup(file)
    say({"file": file}, f"Backed up to {file}.", json)


@commands.add("restore", "monday.bak --ledger memory.db.ledger")
def restore(
    file: Path,
    store: StoreOptions,
    ledger: Annotated[Path | None, Option(metavar="FILE", help="a ledger, or a later backup")] = None,
    no_ledger: Annotated[bool, Option("--no-ledger", help="there is none: what was forgotten may come back")] = False,
    json: Json = False,
) -> None:
    """Replace the store with a backup, less all that was forgotten since."""
    check_exclusive({"--ledger": ledger, "--no-ledger": no_ledger})
    with store.open(create=True, any_embedder=True) as memory:
        replaced = memory.restore(file, ledger=ledger, no_ledger=no_ledger)
        owners = len(memory.store.owners())
    words = f"Restored {owners} owners." + (f" What the store held is in the backup {replaced}." if replaced else "")
    say({"owners": owners, "ledger": not no_ledger, "replaced": replaced}, words, json)


@commands.add("ledger", "/mnt/safe/memsys.ledger")
def ledger(file: Path, store: StoreOptions, json: Json = False) -> None:
    """Write the tombstones to a file, to keep apart from the store and give to a later restore."""
    with store.open(any_embedder=True) as memory:
        memory.store.write_ledger(file)
    say({"file": file}, f"Ledger written to {file}.", json)


@commands.add("move", "postgresql://memsys@db/app --store memory.db")
def move(target: Annotated[str, Argument(metavar="PATH_OR_URL")], store: StoreOptions, json: Json = False) -> None:
    """Copy the store into an empty one, such as from SQLite to PostgreSQL."""
    with store.open(any_embedder=True) as memory:
        name, owners = memory.move(target), len(memory.store.owners())
    words = f"Copied {owners} owners to {name}. Delete the old store: forgetting no longer reaches it."
    say({"owners": owners}, words, json)


@commands.add("sweep", "--store memory.db")
def sweep(store: StoreOptions, json: Json = False) -> None:
    """Purge every owner's expired memories, and those withdrawn whose time for undoing is over."""
    with store.open(any_embedder=True) as memory:
        count = memory.sweep()
    say({"purged": count}, f"Purged {count} memories.", json)
    if count:
        catch_up_homes(store.location)


@commands.add("doctor", "--repair")
def doctor(
    store: StoreOptions,
    repair: Annotated[bool, Option("--repair", help="mend what can be mended")] = False,
    json: Json = False,
) -> int:
    """Examine the store. Exits with 1 if something is wrong and not mended."""
    with store.open(any_embedder=True) as memory:
        findings = memory.examine(repair=repair)
    lines = (f"{one.check}: {one.detail}{' (repaired)' if one.repaired else ''}" for one in findings)
    say(list(map(asdict, findings)), "\n".join(lines) or "The store is sound.", json)
    return int(not all(finding.repaired for finding in findings))


@commands.add("audit", "--org acme --user ana")
def audit(
    store: StoreOptions,
    org: str = "default",
    user: Annotated[str | None, Option(help="default: count the events of all in the org who have memories")] = None,
    json: Json = False,
) -> None:
    """Show what happened to one person's memories, or count it for an org. The log holds no text."""
    with store.open(any_embedder=True) as memory:
        owners = [(org, user)] if user else memory.store.owners()
        events = [event for owner in owners if owner[0] == org for event in memory.store.events(owner)]
    header: tuple[str, ...] = ("at", "action", "effect", "memory")
    rows: list[tuple[object, ...]] = [(one.at.isoformat(), one.action, one.effect, one.memory) for one in events]
    if not user:
        header = ("action", "effect", "count")
        rows = [(*kind, count) for kind, count in sorted(Counter((one.action, one.effect) for one in events).items())]
    if json:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        print_table(header, rows)


@commands.add("migrate", "sentence-transformers/all-mpnet-base-v2 --dry-run")
def migrate(
    store: StoreOptions,
    model: Annotated[str | None, Argument(help="a Hugging Face NAME[@REVISION] or a folder")] = None,
    back: Annotated[bool, Option("--back", help="return to the model before")] = False,
    finish: Annotated[bool, Option("--finish", help="delete the vectors of the model that is not in use")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="only estimate the time and the disk space")] = False,
    dataset: DatasetName = "stories",
    out: OutFolder = None,
    margin: Margins = None,
) -> int:
    """Change the store's embedding model while it is in use. Exits as the gate does; run it again to resume."""
    from memsys.research import migration

    check_exclusive({"MODEL": model or None, "--back": back, "--finish": finish}, required=True)
    with store.open(any_embedder=True) as memory:
        if finish:
            dropped = migration.finish(memory, dry_run=dry_run)
            print(f"{'Would delete' if dry_run else 'Deleted'} the vectors of {dropped.key}.")
            return 0
        margins = dict(margin or ())
        return migration.migrate(memory, model, dataset, margins, out=out, dry_run=dry_run, notify=print)
