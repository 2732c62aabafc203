"""Back a store up, restore it, or move it. A backup is a SQLite store with a checksum after its last page."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from memsys.core.clock import now, to_micros
from memsys.core.errors import InvalidInputError, StoreError
from memsys.core.files import SQLITE_MARK, create_private, replacing, starts_with
from memsys.core.records import key_of
from memsys.engine.config import Config
from memsys.engine.lifecycle.calibration import adapted
from memsys.engine.lifecycle.forgetting import remaining
from memsys.engine.store.sqlite import BACKUP_TRAILER, Sqlite
from memsys.engine.store.store import Store
from memsys.engine.store.tombstones import Tombstone, read_ledger

_MARK = b"memsys backup 1\n"


def backup(store: Store, path: Path, forgotten: Sequence[Tombstone] = ()) -> None:
    """The file appears whole or not at all."""
    taken = to_micros(now())
    is_backup = not Path(f"{path}-wal").exists() and path.is_file() and _trailer(path)[0] == _MARK
    with replacing(path, is_same_kind=is_backup) as partial, _scratch_store(partial) as (copy, file):
        with store.db.transaction("read"), copy.db.transaction("exclusive"):
            _copy(store, copy, forgotten, taken)
            copy.save_settings(store.settings())
        copy.tombstones.scrub()  # so that opening the backup to look at it writes nothing
        digest = hashlib.sha256(str(taken).encode())
        with partial.open("wb") as target:
            while chunk := file.read(2**20):
                digest.update(chunk)
                target.write(chunk)
            target.write(BACKUP_TRAILER.pack(_MARK, taken, digest.digest()))
    if store.owners():
        # An empty ledger tells a later restore that nothing was forgotten.
        store.tombstones.append_to_ledger([])


def restore(store: Store, path: Path, ledger: Path | None, config: Config, *, no_ledger: bool) -> Path | None:
    """One transaction, so that a failure changes nothing and other processes may keep the store open.

    Returns the backup that it took of what it replaced, if there was anything.
    """
    taken, replaced = _verify(path), None
    forgotten = _tombstones_in(ledger) if ledger else []
    with closing(Store(Sqlite(path, "frozen"))) as source:
        adapted(config, source)
        with store.db.transaction("exclusive"):
            forgotten += store.tombstones.in_ledger()
            if not no_ledger and not _is_same_store(source, store):
                _check_ledger(source, store, forgotten, is_given=ledger is not None)
            if store.owners():
                beside = store.db.file or path
                replaced = beside.with_name(f"replaced-{now():%Y%m%dT%H%M%S%f}-{beside.stem}.bak")
                backup(store, replaced, forgotten)
            _copy(source, store, forgotten, taken)
            if "purge" in (kept := source.settings()):
                store.save_settings({"purge": kept["purge"]} | store.settings())
    store.tombstones.scrub()
    return replaced


def move(source: Store, target: Store) -> None:
    """Copy a store into an empty one, which takes over its rules for purging and any ledger that a config named."""
    with source.db.transaction("read"), target.db.transaction("exclusive"):
        if target.owners():
            raise InvalidInputError(f"{target.db.name} has memories already; move into an empty store")
        target.save_settings(settings := source.settings())
        if "ledger" in settings:
            target.tombstones.ledger = None  # that one has the source's tombstones already
        _copy(source, target, source.tombstones.in_ledger(), to_micros(now()))
    target.tombstones.scrub()


@contextmanager
def _scratch_store(beside: Path) -> Iterator[tuple[Store, IO[bytes]]]:
    """An empty store and its bytes. Where it can be, its file is nameless, so that a kill leaves no text behind."""
    path = beside.with_stem(f"scratch-{beside.stem}")
    create_private(path)
    try:
        with path.open("rb") as file, closing(Store(Sqlite(path, "scratch"))) as store:
            if os.name == "posix":
                path.unlink()
            yield store, file
    finally:
        path.unlink(missing_ok=True)


def _is_same_store(backup: Store, store: Store) -> bool:
    """Whether they share a history, so that the store's own tombstones say what was forgotten since."""
    keys = backup.journal.owners()
    return not backup.owners() or any({*backup.journal.events(key)} & {*store.journal.events(key)} for key in keys)


def _check_ledger(backup: Store, store: Store, listed: list[Tombstone], *, is_given: bool) -> None:
    ledger, own = store.tombstones.ledger, store.tombstones.stored()
    # A ledger that this store wrote by itself knows nothing of the one that was backed up.
    is_new = not store.journal.owners() and not own
    is_left = ledger and ledger.is_file() and ledger.stat().st_size and (is_new or {*listed} - {*own})
    if not (is_given or is_left):
        fault = "no ledger says what was forgotten after this backup"
    elif not {(one.owner, one.id) for one in backup.tombstones.stored()} <= {(one.owner, one.id) for one in listed}:
        fault = "the ledger is older than this backup, cut short or another store's"
    else:
        return
    raise InvalidInputError(
        f"{fault}, so a restore could bring that back. Give the store's latest ledger or a later backup with --ledger "
        "(ledger=...), or say that there is none with --no-ledger (no_ledger=True). Nothing was changed"
    )


def _copy(source: Store, target: Store, forgotten: Sequence[Tombstone], taken: int) -> None:
    """Replace the target's memories, leaving out all that either store, or the list, has a tombstone for."""
    target.clear()
    known, applied = set(target.tombstones.stored()), set(source.tombstones.stored())
    tombstones = known | applied | {*forgotten}
    target.tombstones.add(sorted(tombstones - known, key=lambda tombstone: tombstone.at))
    by_owner = defaultdict(list)
    for tombstone in tombstones - {one for one in applied if one.reason == "scope"}:
        by_owner[tombstone.owner].append(tombstone)
    embedders = {}
    for embedder in source.embedders.all():
        target.embedders.add(embedder)
        embedders[embedder] = twin = target.embedders.all()[-1]
        target.embedders.calibrate(twin, source.embedders.calibration(embedder))
    for owner in source.owners():
        key, stored = key_of(owner), source.records(owner)
        if records := remaining(stored, by_owner[key], lambda _: taken):
            with source.reading(owner), target.db.transaction("write", key):
                target.insert(owner, records, source.analyses(owner))
                for embedder, twin in embedders.items():
                    vectors = source.vectors.read(key, embedder)
                    target.vectors.write(key, twin, {one.id: vectors[one.id] for one in records if one.id in vectors})
                erased = {one.id for one in by_owner[key] if one.reason != "scope" or one.at > taken}
                erased |= {one.id for one in stored} - {one.id for one in records}
                flags = source.flags.of(owner)
                target.flags.insert(owner, (f for f in flags if erased.isdisjoint((f.id, f.memory, f.other, f.part))))
    for key in source.journal.owners():
        target.journal.add(source.journal.events(key))
    target.start_generation()


def _tombstones_in(path: Path) -> list[Tombstone]:
    """A ledger; or a later backup, which has the tombstones of its time."""
    if starts_with(path, SQLITE_MARK):
        _verify(path)
        with closing(Store(Sqlite(path, "frozen"))) as store:
            return store.tombstones.stored()
    if path.is_file() and not path.stat().st_size:
        raise StoreError(f"ledger {path} is empty")
    return read_ledger(path)


def _verify(path: Path) -> int:
    """When the backup was taken."""
    try:
        mark, taken, checksum = _trailer(path)
        if mark == _MARK and checksum == _checksum(path, path.stat().st_size - BACKUP_TRAILER.size, taken):
            return taken
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from None
    raise StoreError(f"{path} is damaged, from a newer memsys, or not a backup; nothing was changed")


def _trailer(path: Path) -> tuple[bytes, int, bytes]:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - BACKUP_TRAILER.size, 0))
        return BACKUP_TRAILER.unpack(file.read().ljust(BACKUP_TRAILER.size))


def _checksum(path: Path, size: int, taken: int) -> bytes:
    digest = hashlib.sha256(str(taken).encode())
    with path.open("rb") as file:
        while chunk := file.read(min(size - file.tell(), 2**20)):
            digest.update(chunk)
    return digest.digest()
