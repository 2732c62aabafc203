"""Back a store up, restore it, or move it. A backup is a SQLite store with a checksum after its last page."""

import hashlib
import struct
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from memsys.engine.clock import now, to_micros
from memsys.engine.config import Config
from memsys.engine.errors import InvalidInputError, StoreError
from memsys.engine.files import replacing
from memsys.engine.lifecycle.calibration import adapted
from memsys.engine.lifecycle.forgetting import buried
from memsys.engine.lifecycle.versions import unlinked
from memsys.engine.store.rows import key_of
from memsys.engine.store.sqlite import Sqlite
from memsys.engine.store.store import Store
from memsys.engine.store.tombstones import Tombstone, read_ledger

_MARK = b"memsys backup 1\n"
_TRAILER = struct.Struct(f">{len(_MARK)}sq32s")
"""The mark, when the backup was taken, and the SHA-256 of all before it."""
_SQLITE_MARK = b"SQLite format 3\0"


def backup(store: Store, path: Path) -> None:
    """The file appears whole or not at all."""
    store.check_apart(path)
    taken = to_micros(now())
    with replacing(path) as partial:
        with closing(Store(Sqlite(partial))) as copy:
            with store.db.transaction("read"), copy.db.transaction("exclusive"):
                _copy(store, copy, [], taken)
            copy.tombstones.scrub()  # so that opening the backup to look at it writes nothing
        with partial.open("ab") as file:
            file.write(_TRAILER.pack(_MARK, taken, _checksum(partial, partial.stat().st_size, taken)))


def restore(store: Store, path: Path, ledger: Path | None, config: Config) -> None:
    """One transaction, so that a failure changes nothing and other processes may keep the store open."""
    taken = _verify(path)
    forgotten = _tombstones_in(ledger) if ledger else []
    with closing(Store(Sqlite(path, frozen=True))) as source:
        adapted(config, source)
        with store.db.transaction("exclusive"):
            forgotten += store.tombstones.in_ledger()
            _copy(source, store, forgotten, taken)
    store.tombstones.scrub()


def move(source: Store, target: Store) -> None:
    """Copy a store into an empty one."""
    with source.db.transaction("read"), target.db.transaction("exclusive"):
        if target.owners():
            raise InvalidInputError(f"{target.db.name} has memories already; move into an empty store")
        _copy(source, target, [], to_micros(now()))
    target.tombstones.scrub()


def _copy(source: Store, target: Store, forgotten: list[Tombstone], taken: int) -> None:
    """Replace the target's memories, leaving out all that either store, or the list, has a tombstone for."""
    target.db.execute("DELETE FROM owners")
    target.db.execute("DELETE FROM embedders")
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
        key = key_of(owner)
        records = source.records(owner)
        if gone := buried(records, by_owner[key], scopes_after=taken):
            records = [unlinked(record, gone) for record in records if record.id not in gone]
        if records:
            with source.reading(owner), target.db.transaction("write", key):
                target.insert(owner, records)
                for embedder, twin in embedders.items():
                    vectors = source.vectors.read(key, embedder)
                    target.vectors.write(key, twin, {one.id: vectors[one.id] for one in records if one.id in vectors})
                erased = {one.id for one in by_owner[key] if one.reason != "scope" or one.at > taken}
                _copy_flags(source, target, key, erased | gone.keys())
    for key in source.journal.owners():
        target.journal.add(source.journal.events(key))
    target.start_generation()


def _copy_flags(source: Store, target: Store, key: str, erased: set[str]) -> None:
    """Less those that were withdrawn, or whose memory or project was erased."""
    columns = ("owner", "id", "memory", "other", "part", "content")
    rows = source.db.execute(f"SELECT {', '.join(columns)} FROM flags WHERE owner = :owner", owner=key)
    target.db.execute_many(
        f"INSERT INTO flags ({', '.join(columns)}) VALUES (:{', :'.join(columns)})",
        [dict(row) for row in rows if erased.isdisjoint(row[name] for name in ("id", "memory", "other", "part"))],
    )


def _tombstones_in(path: Path) -> list[Tombstone]:
    """A ledger; or a later backup, which has the tombstones of its time."""
    if _starts_with(path, _SQLITE_MARK):
        _verify(path)
        with closing(Store(Sqlite(path, frozen=True))) as store:
            return store.tombstones.stored()
    if path.is_file() and not path.stat().st_size:
        raise StoreError(f"ledger {path} is empty")
    return read_ledger(path)


def _verify(path: Path) -> int:
    """When the backup was taken."""
    try:
        size = path.stat().st_size - _TRAILER.size
        with path.open("rb") as file:
            file.seek(max(size, 0))
            mark, taken, checksum = _TRAILER.unpack(file.read().ljust(_TRAILER.size))
        if mark == _MARK and checksum == _checksum(path, size, taken):
            return int(taken)
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from None
    raise StoreError(f"{path} is damaged, from a newer memsys, or not a backup; nothing was changed")


def _checksum(path: Path, size: int, taken: int) -> bytes:
    digest = hashlib.sha256(str(taken).encode())
    with path.open("rb") as file:
        while chunk := file.read(min(size - file.tell(), 2**20)):
            digest.update(chunk)
    return digest.digest()


def _starts_with(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(mark)) == mark
