"""Make again what a store lacks for indexing a memory, and save it for other processes."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import date

import numpy as np

from memsys.core.clock import MICROS_PER_DAY
from memsys.core.errors import StoreError
from memsys.core.records import Mask, Owner, Record
from memsys.engine.config import Config
from memsys.engine.index.embedding import embed_records, save_vectors
from memsys.engine.store.analyses import Analyses, analyse, unpack
from memsys.engine.store.rows import column, record_maker
from memsys.engine.store.store import Store, Stored
from memsys.engine.store.vectors import Windows
from memsys.models.inference import Models

_FIRST_DAY = date(1970, 1, 1).toordinal()


def mended_windows(store: Store, owner: Owner, stored: Stored, models: Models, config: Config) -> Windows:
    if stored.windows.counts.all():
        return stored.windows
    lacking = _records(owner, stored, stored.windows.counts == 0)
    logging.getLogger("memsys").warning("rebuilding %d missing or damaged vectors", len(lacking))
    made = embed_records(lacking, models, config)
    _save(store, lambda: save_vectors(store, owner, made, config))
    return Windows.joined(list(map(made.get, column(stored.cells, "id"), stored.windows.split())))


def mended_analyses(store: Store, owner: Owner, stored: Stored) -> Analyses:
    """One is also outdated once its memory has moved to another day, which changes what "yesterday" means."""
    analyses = unpack(stored.analyses)
    created, offset = (column(stored.cells, name).astype(np.int64) for name in ("created", "utc_offset"))
    is_outdated = analyses.traits["day"] != (created + offset * 1_000_000) // MICROS_PER_DAY + _FIRST_DAY
    if not is_outdated.any():
        return analyses
    made = {record.id: analyse(record) for record in _records(owner, stored, is_outdated)}
    _save(store, lambda: store.save_analyses(owner, made))
    return unpack(list(map(made.get, column(stored.cells, "id"), stored.analyses)))


def _records(owner: Owner, stored: Stored, is_wanted: Mask) -> list[Record]:
    return list(map(record_maker(owner), stored.cells[is_wanted].tolist()))


def _save(store: Store, save: Callable[[], None]) -> None:
    """On a full disk, what was made still serves this process. A failure inside a write would spoil that write."""
    if not store.db.in_transaction:
        with suppress(StoreError):
            save()
