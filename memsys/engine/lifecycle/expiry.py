"""Purge the memories that have expired."""

import threading
import time
from contextlib import suppress
from datetime import datetime, timedelta

from memsys.core.clock import now
from memsys.core.errors import StoreError
from memsys.core.records import Owner, Record, key_of
from memsys.engine.lifecycle.forgetting import remove, whole
from memsys.engine.store.store import Store

_DAY = timedelta(days=1)
# A call whose `at` is further than this from the present runs on a simulated clock.
_PRESENT = timedelta(minutes=5)
_SECONDS_PER_CALL = 0.25


class Sweeper:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._last: datetime | None = None
        self._waiting: list[Owner] = []

    def sweep(self, at: datetime) -> int:
        """Purge what is due. Returns how many memories that was."""
        self._last = now()
        purged = sum(self._purge(owner, at) for owner in self._store.owners(ending_by=at))
        self._trim_log()
        self._store.tombstones.scrub()
        return purged

    def erase_withdrawn(self, at: datetime) -> int:
        """Sweep only the owners who have a withdrawn memory that is due. With none, it writes nothing."""
        owners = self._store.owners(ending_by=at)
        purged = sum(self._purge(owner, at) for owner in owners if any(r.withdrawn_until for r in self.due(owner, at)))
        if purged:
            self._store.tombstones.scrub()
        return purged

    def sweep_daily(self, caller: Owner, at: datetime) -> None:
        """Do a little of the day's sweep. A caller on a simulated clock may still ask about what has expired."""
        present = now()
        if abs(at - present) > _PRESENT:
            self._last = self._last or present
        elif self._lock.acquire(blocking=False):
            try:
                with suppress(StoreError):  # no reason to fail the caller; `doctor` reports what is overdue
                    self._advance(caller, present)
            finally:
                self._lock.release()

    def due(self, owner: Owner, at: datetime) -> list[Record]:
        graces = self._store.purge_settings().grace_days

        def is_due(record: Record) -> bool:
            if record.withdrawn_until:
                return record.withdrawn_until <= at
            # Sensitive data has only the grace that its own level is given.
            days = graces.get(record.sensitivity, 0.0)
            days = graces.get(record.type, days) if record.sensitivity == "normal" else days
            return record.valid_until is not None and at - record.valid_until >= timedelta(days)

        return list(filter(is_due, self._store.ended(owner, at)))

    def _advance(self, caller: Owner, present: datetime) -> None:
        if self._last is None or present - self._last >= _DAY:
            self._last = present
            self._waiting = sorted(self._store.owners(ending_by=present), key=caller.__eq__)
            self._trim_log()
        deadline, purged = time.monotonic() + _SECONDS_PER_CALL, 0
        while self._waiting and time.monotonic() < deadline:
            purged += self._purge(self._waiting.pop(), present)
        if purged:
            self._store.tombstones.scrub(wait=1)

    def _trim_log(self) -> None:
        self._store.journal.trim(now() - timedelta(self._store.purge_settings().audit_days))

    def _purge(self, owner: Owner, at: datetime) -> int:
        store = self._store
        with store.writing(owner, "forget") as changes:
            withdrawn = [record for record in self.due(owner, at) if record.withdrawn_until]
            remove(store, owner, changes, withdrawn)
        with store.writing(owner, "sweep") as changes:
            due = self.due(owner, at)
            # Earlier versions mean nothing without the last one.
            gone = whole(store, owner, (record for record in due if record.state != "corrected"))
            for old in (record for record in due if record.state == "corrected"):
                gone += [old, *store.wordings(owner, old.id)]
            remove(store, owner, changes, gone)
        with store.db.transaction("write", key_of(owner)):
            store.questions.drop(owner, at)
            store.note_first_end(owner)
            store.drop_name_if_empty(key_of(owner))
        return len({record.id for record in (*withdrawn, *gone) if not record.repeats})
