"""Keeps each owner's index in step with the store, across threads and processes."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from memsys.engine.config import RecallConfig
from memsys.engine.index.owner import OwnerIndex
from memsys.engine.records import Owner
from memsys.engine.store.sqlite import Changes, SqliteStore

_MAX_OWNERS = 2_000
_MAX_ROWS = 250_000


class Catalogue:
    def __init__(self, store: SqliteStore, config: RecallConfig) -> None:
        self._store = store
        self._config = config
        self._lock = threading.RLock()
        self._indexes: OrderedDict[Owner, OwnerIndex] = OrderedDict()

    def close(self) -> None:
        with self._lock:
            self._indexes.clear()
            self._store.close()

    @contextmanager
    def reading(self, owner: Owner) -> Iterator[OwnerIndex]:
        with self._lock:
            yield self._current(owner)

    @contextmanager
    def writing(self, owner: Owner) -> Iterator[tuple[OwnerIndex, Changes]]:
        """Yield the owner's latest state and changes to fill in. No other writer runs in between."""
        changes = Changes()
        with self._lock:
            with self._store.writing():
                yield self._current(owner), changes
                if changes != Changes():
                    self._store.apply(owner, changes)
            if changes.removed:
                self._store.scrub()
                self._current(owner)

    def _current(self, owner: Owner) -> OwnerIndex:
        revision = self._store.revision(owner)
        # Taken out while it is brought up to date, so that a failure cannot leave half an update.
        index = self._indexes.pop(owner, None)
        is_new = index is None
        if index is None:
            index = OwnerIndex(self._config)
        if index.revision != revision:
            index.apply(*self._store.changes(owner, index.revision))
        if is_new and revision:
            self._make_room(len(index))
        if revision:
            self._indexes[owner] = index
        return index

    def _make_room(self, rows: int) -> None:
        rows += sum(map(len, self._indexes.values()))
        while self._indexes and (rows > _MAX_ROWS or len(self._indexes) >= _MAX_OWNERS):
            rows -= len(self._indexes.popitem(last=False)[1])
