"""Examine a store, and mend what can be mended."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby

import numpy as np

from memsys.core.clock import now, to_micros
from memsys.core.errors import ModelError, StoreError
from memsys.core.records import Owner, Record, Vectors, key_of
from memsys.engine.config import Config
from memsys.engine.index.embedding import embed_records, save_vectors
from memsys.engine.lifecycle import forgetting
from memsys.engine.lifecycle.calibration import adapted
from memsys.engine.lifecycle.expiry import Sweeper
from memsys.engine.store.embedders import Embedder
from memsys.engine.store.rows import DAMAGED_TEXT
from memsys.engine.store.store import Changes, Store
from memsys.models.inference import Models

_SAMPLE_PER_OWNER, _SAMPLED_OWNERS = 8, 100
# A sound vector may have been made in 32 bits, or in 8 on another CPU, which moves its cosine by up to about 0.01.
_SAME_VECTOR = 0.98
_RECENT, _EARLIER = timedelta(days=7), timedelta(days=90)
_FEWEST_SCORES = 200
# The usual alarm level of the population stability index.
_DRIFT = 0.25


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    detail: str
    repaired: bool


class Doctor:
    def __init__(self, store: Store, config: Config, *, repair: bool) -> None:
        self._store, self._config, self._repair = store, config, repair

    def examine(self) -> list[Finding]:
        findings: list[Finding] = []
        checks = (
            self._ledger,
            self._deletions,
            self._expiry,
            self._orphans,
            self._database,
            self._vectors,
            self._drift,
        )
        for check in checks:
            try:
                findings.extend(check())
            except (StoreError, ModelError) as error:
                findings.append(Finding("models" if isinstance(error, ModelError) else "file", str(error), False))
        return list(dict.fromkeys(findings))

    def _found(self, check: str, count: int, what: str) -> list[Finding]:
        return [Finding(check, f"{count} {what}", self._repair)] if count else []

    def _database(self) -> Iterator[Finding]:
        return (Finding(*fault) for fault in self._store.db.faults(repair=self._repair))

    def _ledger(self) -> Iterator[Finding]:
        tombstones = self._store.tombstones
        try:
            missing = len(tombstones.not_in_ledger())
            findings = self._found("deletions", missing, "erasures are missing from the ledger")
        except StoreError as error:
            findings = [Finding("deletions", str(error), self._repair)]
        if self._repair:
            tombstones.repair_ledger()
        yield from findings

    def _deletions(self) -> Iterator[Finding]:
        store, survivors = self._store, 0
        unscrubbed, stored = len(store.tombstones.unscrubbed()), store.tombstones.stored()
        applied = {(one.owner, one.id): one.at for one in stored}
        # A kill between the ledger and the commit leaves an erasure in the ledger alone.
        pending = [one for one in store.tombstones.in_ledger() if applied.get((one.owner, one.id), -1) < one.at]
        by_owner = defaultdict(list)
        for tombstone in (*(one for one in stored if one.reason != "scope"), *pending):
            by_owner[tombstone.owner].append(tombstone)
        for owner in (owner for owner in store.owners() if key_of(owner) in by_owner):
            with store.writing(owner, "repair") if self._repair else nullcontext(Changes()) as changes:
                records = store.records(owner)
                left = forgetting.remaining(records, by_owner[key_of(owner)], self._arrivals(owner))
                forgetting.note_difference(records, left, changes)
            survivors += len(changes.removed)
        if self._repair:
            for key, tombstones in groupby(sorted(pending, key=lambda one: one.owner), lambda one: one.owner):
                with store.db.transaction("write", key):
                    store.tombstones.add(list(tombstones))
            store.tombstones.scrub()
        yield from self._found("deletions", survivors, "memories are still stored, though they were to be forgotten")
        yield from self._found("deletions", unscrubbed, "erasures were cut short before the log was emptied")

    def _arrivals(self, owner: Owner) -> Callable[[Record], int]:
        """When each record was stored, by the audit log; at the latest, where that has been trimmed."""
        added = {
            event.memory: event.at for event in self._store.journal.events(key_of(owner)) if event.effect == "added"
        }
        trimmed = now() - timedelta(self._store.purge_settings().audit_days)
        return lambda record: to_micros(added.get(record.id, trimmed))

    def _expiry(self) -> Iterator[Finding]:
        sweeper, late = Sweeper(self._store), now() - timedelta(hours=self._store.purge_settings().within_hours)
        overdue = sum(len(sweeper.due(owner, late)) for owner in self._store.owners(late))
        if overdue and self._repair:
            sweeper.sweep(now())
        yield from self._found("expiry", overdue, "expired memories are past the deadline for purging")

    def _orphans(self) -> Iterator[Finding]:
        store, count = self._store, 0
        for key in store.owner_keys():
            with store.db.transaction("write" if self._repair else "read", key):
                count += store.vectors.count_orphans(key)
                if self._repair:
                    store.vectors.drop_orphans(key)
        if count and self._repair:
            store.tombstones.scrub()
        yield from self._found("orphans", count, "vectors belong to no memory, or to a retired model")

    def _vectors(self) -> Iterator[Finding]:
        store, config = self._store, adapted(self._config, self._store)
        active = store.embedders.having("active") or Embedder(-1, "", "", 1, "active")
        models, missing, foreign, garbled = Models(config.models), 0, 0, 0
        owners = store.owners()
        for number, owner in enumerate(owners):
            with store.reading(owner):
                records, stored = store.records(owner), store.vectors.read(key_of(owner), active)
            garbled += sum(record.text == DAMAGED_TEXT for record in records)
            records = [record for record in records if record.text != DAMAGED_TEXT]
            lacking = [record for record in records if record.id not in stored]
            is_sampled = number % max(len(owners) // _SAMPLED_OWNERS, 1) == 0
            unlike = _unlike([r for r in records if r.id in stored], stored, models, config) if is_sampled else []
            missing, foreign = missing + len(lacking), foreign + len(unlike)
            self._rebuild(owner, lacking + unlike, models, config)
        if self._repair:
            # Open processes may hold indexes of what was just mended, or of a database that was rolled back.
            with store.db.transaction("exclusive"):
                store.start_generation()
        if garbled:
            yield Finding("file", f"{garbled} memories' texts are damaged; forget them, or restore a backup", False)
        yield from self._found("vectors", missing, "memories have no vector, or a damaged one")
        yield from self._found("models", foreign, f"vectors are not what {config.models.embedder.key} gives")

    def _rebuild(self, owner: Owner, records: list[Record], models: Models, config: Config) -> None:
        if records and self._repair:
            save_vectors(self._store, owner, embed_records(records, models, config), config)

    def _drift(self) -> Iterator[Finding]:
        today, scores = now(), self._store.journal.scores
        counts = np.array([scores(today - _EARLIER, today - _RECENT), scores(today - _RECENT, today)])
        if counts.sum(axis=1).min() >= _FEWEST_SCORES:
            before, after = (counts + 1) / (counts + 1).sum(axis=1, keepdims=True)
            if (index := ((after - before) * np.log(after / before)).sum()) > _DRIFT:
                means = [f"{shares @ np.linspace(0.05, 0.95, 10):.2f}" for shares in (before, after)]
                detail = f"this week's best scores average {means[1]}, against {means[0]} (stability index {index:.2f})"
                yield Finding("drift", detail, False)


def _unlike(records: list[Record], stored: dict[str, Vectors], models: Models, config: Config) -> list[Record]:
    """Those whose vectors the model does not give today. All are compared only if one of a sample differs."""

    def differing(some: list[Record]) -> list[Record]:
        fresh = embed_records(some, models, config)
        return [
            one
            for one in some
            if fresh[one.id].shape != stored[one.id].shape or fresh[one.id][0] @ stored[one.id][0] < _SAME_VECTOR
        ]

    sample = records[:: max(len(records) // _SAMPLE_PER_OWNER, 1)]
    return differing(records) if differing(sample) else []
