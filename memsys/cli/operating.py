"""The commands that look after a whole store."""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from memsys.cli.arguments import (
    Commands,
    Options,
    add_command,
    add_json,
    add_margins,
    add_store,
    existing_store,
)
from memsys.cli.printing import print_json, print_table, say
from memsys.core.errors import InvalidInputError

if TYPE_CHECKING:
    from memsys.engine import Memory, Migration

# About how many texts recalibration and the default check embed.
_TEXTS_TO_FIT = 11_000


def add_commands(commands: Commands) -> None:
    def add(name: str, run: Callable[[Options], int | None], example: str) -> argparse.ArgumentParser:
        parser = add_command(commands, name, run, f"memsys {name} {example}")
        add_store(parser)
        if name != "migrate":
            add_json(parser)
        return parser

    add("backup", backup, "monday.bak").add_argument("file", type=Path)
    parser = add("restore", restore, "monday.bak --ledger memory.db.ledger")
    parser.add_argument("file", type=Path)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--ledger", type=Path, metavar="FILE", help="a ledger, or a later backup")
    which.add_argument("--no-ledger", action="store_true", help="there is none: what was forgotten since may come back")
    add("ledger", ledger, "/mnt/safe/memsys.ledger").add_argument("file", type=Path)
    add("move", move, "postgresql://memsys@db/app --store memory.db").add_argument("target", metavar="PATH_OR_URL")
    add("sweep", sweep, "--store memory.db")
    add("doctor", doctor, "--repair").add_argument("--repair", action="store_true", help="mend what can be mended")

    parser = add("audit", audit, "--org acme --user ana")
    parser.add_argument("--org", default="default")
    parser.add_argument("--user", help="default: count the events of all in the org who have memories")

    parser = add("migrate", migrate, "sentence-transformers/all-mpnet-base-v2 --dry-run")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("model", nargs="?", help="a Hugging Face repository or a folder, with an optional @revision")
    which.add_argument("--back", action="store_true", help="return to the model before")
    which.add_argument("--finish", action="store_true", help="delete the vectors of the model that is not in use")
    parser.add_argument("--dry-run", action="store_true", help="only estimate the time and the disk space")
    parser.add_argument(
        "--dataset", default="stories", metavar="NAME_OR_FILE", help="the cases that the gate judges on"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="for the two runs; default: a folder under runs/")
    add_margins(parser)


def backup(options: Options) -> None:
    """Write a consistent copy of the store, while it is in use."""

    with _memory(options) as memory:
        memory.backup(options.file)
    say({"file": options.file}, f"Backed up to {options.file}.", options.json)


def restore(options: Options) -> None:
    """Replace the store with a backup, less all that was forgotten since."""

    with _memory(options, create=True) as memory:
        replaced = memory.restore(options.file, ledger=options.ledger, no_ledger=options.no_ledger)
        owners = len(memory.store.owners())
    words = f"Restored {owners} owners." + (f" What the store held is in the backup {replaced}." if replaced else "")
    say({"owners": owners, "ledger": not options.no_ledger, "replaced": replaced}, words, options.json)


def ledger(options: Options) -> None:
    """Write the tombstones to a file, to keep apart from the store and give to a later restore."""

    with _memory(options) as memory:
        memory.store.write_ledger(options.file)
    say({"file": options.file}, f"Ledger written to {options.file}.", options.json)


def move(options: Options) -> None:
    """Copy the store into an empty one, such as from SQLite to PostgreSQL."""

    with _memory(options) as memory:
        target, owners = memory.move(options.target), len(memory.store.owners())
    words = f"Copied {owners} owners to {target}. Delete the old store: forgetting no longer reaches it."
    say({"owners": owners}, words, options.json)


def sweep(options: Options) -> None:
    """Purge every owner's expired memories."""

    with _memory(options) as memory:
        count = memory.sweep()
    say({"purged": count}, f"Purged {count} memories.", options.json)


def doctor(options: Options) -> int:
    """Examine the store. Exits with 1 if something is wrong and not mended."""

    with _memory(options) as memory:
        findings = memory.examine(repair=options.repair)
    lines = (f"{one.check}: {one.detail}{' (repaired)' * one.repaired}" for one in findings)
    say(list(map(asdict, findings)), "\n".join(lines) or "The store is sound.", options.json)
    return int(not all(finding.repaired for finding in findings))


def audit(options: Options) -> None:
    """Show what happened to one person's memories, or count it for an org. The log holds no text."""

    with _memory(options) as memory:
        owners = [(options.org, options.user)] if options.user else memory.store.owners()
        events = [event for owner in owners if owner[0] == options.org for event in memory.store.events(owner)]
    header: tuple[str, ...] = ("at", "action", "effect", "memory")
    rows: list[tuple[object, ...]] = [(one.at.isoformat(), one.action, one.effect, one.memory) for one in events]
    if not options.user:
        header = ("action", "effect", "count")
        rows = [(*kind, count) for kind, count in sorted(Counter((one.action, one.effect) for one in events).items())]
    if options.json:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        print_table(header, rows)


def migrate(options: Options) -> int:
    """Change the store's embedding model while it is in use. Exits as the gate does; run it again to resume."""
    from tqdm import tqdm

    from memsys.models.spec import ModelSpec

    with _memory(options) as memory:
        standby = memory.store.embedders.spare()
        if options.model:
            name, _, revision = options.model.partition("@")
            name = str(Path(name).resolve()) if Path(name).is_dir() else name
            target = ModelSpec(name=name, revision=revision or "main")
        elif standby is None:
            raise InvalidInputError("the store has the vectors of one model only")
        elif options.finish:
            if not options.dry_run:
                memory.drop_standby()
            print(f"{'Would delete' if options.dry_run else 'Deleted'} the vectors of {standby.spec.key}.")
            return 0
        elif standby.state == "building":
            raise InvalidInputError(f"the store never switched to {standby.spec.key}; --finish drops that migration")
        else:
            target = standby.spec
        migration = memory.migration(target)
        estimate = migration.estimate()
        cost = f"about {estimate.seconds:,.0f} s and {estimate.bytes / 1e6:,.1f} MB"
        print(f"{estimate.memories:,} memories to embed: {cost}.")
        if options.dry_run:
            if not migration.is_begun:
                seconds = estimate.seconds_per_text * _TEXTS_TO_FIT
                print(f"Recalibration and the gate come first: at least {seconds:,.0f} s.")
            return 0
        if not migration.is_begun and (failure := _begin(migration, options)):
            return failure
        with tqdm(total=estimate.memories, desc="embedding", unit="memory", delay=2) as bar:
            for count in migration.fill():
                bar.update(count)
        migration.switch()
    print(f"The store now uses {target.key}. Undo that with --back, or free the old vectors with --finish.")
    return 0


def _begin(migration: "Migration", options: Options) -> int:
    from memsys.harness.cases.sets.registry import load_dataset
    from memsys.harness.results.publish import new_run_folder
    from memsys.models.cache import OutputCache
    from memsys.research.migration import check, recalibrate

    dataset = load_dataset(options.dataset).select(None)
    cache, folder = OutputCache(on_disk=True), options.out or new_run_folder()
    calibrated = recalibrate(migration.uncalibrated, cache, folder / "fitted")
    verdict = check(migration.current, calibrated, dataset, dict(options.margin), folder)
    print(f"{verdict}\nRuns: {folder}")
    if verdict.result:
        print("The store is unchanged.")
    else:
        migration.begin(calibrated)
    return verdict.result


def _memory(options: Options, *, create: bool = False) -> "Memory":
    from memsys.engine import Config, Memory

    return Memory(options.store if create else existing_store(options.store), Config.load(options.config))
