"""Keeps each owner's index in step with the store, across threads and processes."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from weakref import WeakValueDictionary

from memsys.core.records import Owner, key_of
from memsys.engine.config import Config
from memsys.engine.index.mending import mended_analyses, mended_windows
from memsys.engine.index.owner import OwnerIndex
from memsys.engine.store.store import Changes, Head, Store
from memsys.models.inference import Models

_MAX_OWNERS = 2_000
_MAX_ROWS = 250_000
_MAX_DEAD_ROWS = 1_000


class IndexCache:
    """Each owner has a lock, so that loading or searching one's memories keeps nobody else waiting."""

    def __init__(self, store: Store, models: Models, config: Config) -> None:
        self._store, self._models, self._config = store, models, config
        self._lock = threading.Lock()
        self._owner_locks = WeakValueDictionary[Owner, AbstractContextManager[bool]]()
        self._indexes: OrderedDict[Owner, OwnerIndex] = OrderedDict()
        self._rows = 0

    @contextmanager
    def reading(self, owner: Owner, head: Head | None = None) -> Iterator[OwnerIndex]:
        """Give the owner's head if this call has read it already. The index is at least as new."""
        with self._lock_of(owner):
            yield self._current(owner, head or self._store.head(owner))

    @contextmanager
    def writing(self, owner: Owner, action: str) -> Iterator[tuple[OwnerIndex, Changes]]:
        """Yield the owner's latest state and changes to fill in. No other writer runs in between."""
        with self._lock_of(owner), self._store.writing(owner, action, self._config.models.embedder) as changes:
            yield self._current(owner, self._store.head(owner)), changes
        self._store.journal.save_scores()

    def close(self) -> None:
        with self._lock:
            while self._indexes:
                self._evict()

    def _lock_of(self, owner: Owner) -> AbstractContextManager[bool]:
        with self._lock:
            return self._owner_locks.setdefault(owner, threading.RLock())

    def _current(self, owner: Owner, head: Head) -> OwnerIndex:
        # Taken out while it is brought up to date, so that a failure cannot leave half an update.
        with self._lock:
            index = self._indexes.pop(owner, None)
            self._rows -= len(index or ())
        if index is None or len(index) > 2 * len(index.row_of) + _MAX_DEAD_ROWS:
            index = self._fresh(owner, index)
        if index.head != head:
            try:
                index = self._caught_up(owner, index, head)
            except BaseException:
                index.vectors.graph.abandon()
                raise
        if not index.row_of:
            index.vectors.graph.abandon()
            return index
        with self._lock:
            self._rows += len(index)
            while self._indexes and (self._rows > _MAX_ROWS or len(self._indexes) >= _MAX_OWNERS):
                self._evict()
            self._indexes[owner] = index
        return index

    def _evict(self) -> None:
        _, oldest = self._indexes.popitem(last=False)
        self._rows -= len(oldest)
        oldest.vectors.graph.abandon()

    def _fresh(self, owner: Owner, old: OwnerIndex | None) -> OwnerIndex:
        if old is not None:
            old.vectors.graph.abandon()
        return OwnerIndex(owner, self._config.recall)

    def _caught_up(self, owner: Owner, index: OwnerIndex, head: Head) -> OwnerIndex:
        store, key = self._store, key_of(owner)
        with store.reading(owner):
            # A first load may be newer than its head says. What changed meanwhile is then merely read again.
            if len(index):
                head = store.head(owner)
                # A revision goes down when the database itself was rolled back.
                if head[0] != index.head[0] or head < index.head:
                    index = self._fresh(owner, index)
            since = index.head[1]
            removed = store.tombstones.since(key, since) if index.row_of else []
            stored = store.changed(owner, since, self._config.models.embedder)
        if removed:
            index.remove(removed)
        if len(stored.cells):
            windows = mended_windows(store, owner, stored, self._models, self._config)
            index.update(stored.cells, mended_analyses(store, owner, stored), windows)
        index.head = head
        return index
