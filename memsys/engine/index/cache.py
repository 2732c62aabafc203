"""Keeps each owner's index in step with the store, across threads and processes."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from weakref import WeakValueDictionary

from memsys.core.errors import StoreError
from memsys.core.records import Owner, Record, Vectors, key_of
from memsys.engine.config import Config
from memsys.engine.index.embedding import embed_records, save_vectors
from memsys.engine.index.owner import OwnerIndex
from memsys.engine.store.store import Changes, Store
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
    def reading(self, owner: Owner) -> Iterator[OwnerIndex]:
        with self._lock_of(owner):
            yield self._current(owner)

    @contextmanager
    def writing(self, owner: Owner, action: str) -> Iterator[tuple[OwnerIndex, Changes]]:
        """Yield the owner's latest state and changes to fill in. No other writer runs in between."""
        with self._lock_of(owner), self._store.writing(owner, action, self._config.models.embedder) as changes:
            yield self._current(owner), changes
        self._store.journal.save_scores()

    def close(self) -> None:
        with self._lock:
            while self._indexes:
                self._evict()

    def _lock_of(self, owner: Owner) -> AbstractContextManager[bool]:
        with self._lock:
            return self._owner_locks.setdefault(owner, threading.RLock())

    def _current(self, owner: Owner) -> OwnerIndex:
        head = self._store.head(owner)
        # Taken out while it is brought up to date, so that a failure cannot leave half an update.
        with self._lock:
            index = self._indexes.pop(owner, None)
            self._rows -= len(index or ())
        if index is None or len(index) > 2 * len(index.records) + _MAX_DEAD_ROWS:
            index = self._fresh(index)
        if index.head != head:
            try:
                index = self._caught_up(owner, index)
            except BaseException:
                index.vectors.graph.abandon()
                raise
        if not index.records:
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

    def _fresh(self, old: OwnerIndex | None) -> OwnerIndex:
        if old is not None:
            old.vectors.graph.abandon()
        return OwnerIndex(self._config.recall)

    def _caught_up(self, owner: Owner, index: OwnerIndex) -> OwnerIndex:
        store, key = self._store, key_of(owner)
        with store.reading(owner):
            head = store.head(owner)
            # A revision goes down when the database itself was rolled back.
            if head[0] != index.head[0] or head < index.head:
                index = self._fresh(index)
            since = index.head[1]
            removed = store.tombstones.since(key, since) if index.records else []
            records = store.records(owner, since)
            embedder = store.embedders.find(self._config.models.embedder) if records else None
            vectors = store.vectors.read(key, embedder, since) if embedder else {}
        if lacking := [record for record in records if record.id not in vectors]:
            vectors |= self._rebuilt(owner, lacking)
        index.apply(head, Changes(added=[(record, vectors[record.id]) for record in records], removed=removed))
        return index

    def _rebuilt(self, owner: Owner, records: list[Record]) -> dict[str, Vectors]:
        logging.getLogger("memsys").warning("rebuilding %d missing or damaged vectors", len(records))
        vectors = embed_records(records, self._models, self._config)
        # On a full disk they still serve this process. A failure inside a write would spoil that write.
        if not self._store.db.in_transaction:
            with suppress(StoreError):
                save_vectors(self._store, owner, vectors, self._config)
        return vectors
