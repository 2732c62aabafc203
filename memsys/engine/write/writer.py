"""The write path from end to end: guard, embed, compare with what is known, commit."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from memsys.core.errors import InvalidInputError, NotFoundError
from memsys.core.records import Admission, MemoryType, Outcome, Record, Scope, Sensitivity, Source, Vectors
from memsys.core.versions import Lookup, find, versions
from memsys.engine.config import Config
from memsys.engine.guard.guard import Guard
from memsys.engine.index.cache import IndexCache
from memsys.engine.index.embedding import embed_records
from memsys.engine.index.owner import OwnerIndex
from memsys.engine.write.reconcile import Reconciler, neighbours, rivals_of
from memsys.models.inference import Models

_BATCH = 512

Settle = Callable[[Record, Lookup, dict[str, Record]], Record]
"""Takes a record, the store, and the records changed so far, to which it adds. Gives the record with its links."""


def draft(text: str, scope: Scope, at: datetime, **fields: Any) -> Record:
    """A record that has not been judged yet."""
    said = at.astimezone(UTC)
    offset = int((at.utcoffset() or timedelta()).total_seconds())
    return Record(
        id=uuid.uuid4().hex, text=text, scope=scope, created=said, confirmed=said, utc_offset=offset, **fields
    )


class Writer:
    """Models run before the store is locked, and a record commits together with its vectors or not at all."""

    def __init__(self, indexes: IndexCache, models: Models, config: Config) -> None:
        self._indexes, self._models, self._config = indexes, models, config
        self._classifier = config.classifier(models)
        self._guard = Guard(self._classifier, config)
        self.embedder = config.models.embedder

    def remember(self, offered: Record, *, keep_trivial: bool = False) -> Outcome:
        [admission] = self._guard.judge([offered], keep_trivial=keep_trivial)
        if admission.record is None:
            return Outcome("rejected", None, admission.reason, admission.redacted)
        record, vectors = self._with_retention(admission.record), self._vectors(admission.record)
        # Apart, so that a project's memories have no say in what happens outside it.
        own, other = (Reconciler(record, self._classifier, self._config) for _ in range(2))
        with self._indexes.reading(record.scope.owner) as index:
            head, (near, elsewhere) = index.head, self._neighbours(index, record, vectors)
        own.compare(near)
        other.compare(elsewhere)
        with self._indexes.writing(record.scope.owner, "remember") as (index, changes):
            if index.head != head:
                near, elsewhere = self._neighbours(index, record, vectors)
            if (outcome := own.merge(near, vectors, changes)) is None:
                updated: dict[str, Record] = {}
                record = other.settle(own.settle(record, near, updated), elsewhere, updated)
                changes.added.append((record, vectors))
                changes.updated += updated.values()
                outcome = _outcome(record, changes.updated)
            changes.updated[:] = map(self._with_retention, changes.updated)
        reason = admission.reason if outcome.status in ("stored", "quarantined") else ""
        return replace(outcome, reason=reason or outcome.reason, redacted=admission.redacted)

    def correct(self, id: str, text: str, scope: Scope, at: datetime, source: Source | None, consent: bool) -> Outcome:
        with self._indexes.reading(scope.owner) as index:
            old = versions(index.get, find(index.get, id, scope))[-1]
            known = rivals_of(index, old)
        if old.withdrawn_until:
            raise NotFoundError
        if old.state == "quarantined" and source not in (None, "user"):
            raise InvalidInputError("this memory is held for its owner's review, and an agent cannot correct it")
        inherited = {name: getattr(old, name) for name in ("type", "speaker", "sensitivity", "derived_from")}
        expires = old.expires if old.expires and old.expires > at else None
        home = replace(old.scope, session=scope.session or old.scope.session)
        consent = consent or old.consent
        offered = draft(text, home, at, expires=expires, source=source or old.source, consent=consent, **inherited)
        [admission] = self._guard.judge([offered], keep_trivial=True, is_correction=source in (None, "user"))
        if admission.record is None or admission.record.state == "quarantined":
            return Outcome("rejected", None, admission.reason, admission.redacted)
        vectors = self._vectors(admission.record)
        reconciler = Reconciler(admission.record, self._classifier, self._config)
        reconciler.compare(known)
        with self._indexes.writing(scope.owner, "correct") as (index, changes):
            # Another correction may have landed meanwhile; this one then follows it.
            old = versions(index.get, find(index.get, id, scope))[-1]
            start = max(offered.created, old.created)
            new = replace(admission.record, corrects=old.id, version=old.version + 1, created=start, confirmed=start)
            new = replace(new, overrides=old.overrides)
            rivals = reconciler.disputed(rivals_of(index, old))
            changes.updated += [replace(rival, conflicts_with=(*rival.conflicts_with, new.id)) for rival in rivals]
            new = replace(new, conflicts_with=tuple(rival.id for rival in rivals))
            changes.added.append((self._with_retention(new), vectors))
            changes.updated.append(old.corrected_by(new.id, start))
        is_disputed = any(new.scope.sees(rival.scope) for rival in rivals)
        return Outcome("conflicted" if is_disputed else "stored", new.id, "corrected", admission.redacted)

    def relate(self, record: Record, vectors: Vectors) -> Settle | None:
        """If an imported record changes or disputes a stored one, a function that links them. Stores nothing."""
        with self._indexes.reading(record.scope.owner) as index:
            groups = self._neighbours(index, record, vectors)
        related = []
        for group in groups:
            known = [claim for claim in group if claim.id != record.corrects]
            reconciler = Reconciler(record, self._classifier, self._config)
            reconciler.compare(known)
            if reconciler.is_related:
                related.append((reconciler, known))

        def settle(new: Record, get: Lookup, updated: dict[str, Record]) -> Record:
            for reconciler, known in related:
                current = filter(None, (get(one.id) for one in known))
                new = reconciler.settle(new, [one for one in current if one.state != "corrected"], updated)
            return new

        return settle if related else None

    def admit(self, offered: Sequence[Record]) -> tuple[dict[str, Admission], dict[str, Vectors]]:
        """The guard's admissions and the vectors, by id, of records that bring their own history. Stores nothing."""
        admissions, vectors = dict[str, Admission](), dict[str, Vectors]()
        for start in range(0, len(offered), _BATCH):
            batch = offered[start : start + _BATCH]
            for given, admission in zip(batch, self._guard.judge(batch, keep_trivial=True), strict=True):
                record = admission.record
                if record and record.state == "quarantined":
                    record = replace(record, repeats=None)
                    if given.state in ("superseded", "corrected"):
                        # It keeps its place in the history, but held at no time.
                        record = replace(record, state=given.state, retired=record.created)
                admissions[given.id] = replace(admission, record=record and self._with_retention(record))
            kept = [record for one in batch if (record := admissions[one.id].record)]
            vectors |= embed_records(kept, self._models, self._config)
        return admissions, vectors

    def _neighbours(self, index: OwnerIndex, record: Record, vectors: Vectors) -> list[list[Record]]:
        return [neighbours(index, record, vectors, self._config, elsewhere=elsewhere) for elsewhere in (False, True)]

    def _vectors(self, record: Record) -> Vectors:
        return embed_records([record], self._models, self._config)[record.id]

    def _with_retention(self, record: Record) -> Record:
        """`expires` overrides the type's retention, but never the cap on sensitive data."""

        def end(kind: MemoryType | Sensitivity) -> datetime | None:
            days = self._config.retention_days.get(kind)
            return record.confirmed + timedelta(days) if days else None

        ends = filter(None, (record.expires or end(record.type), end(record.sensitivity)))
        return replace(record, valid_until=min(ends, default=None))


def _outcome(new: Record, updated: Sequence[Record]) -> Outcome:
    """It tells only of memories that the writer's scope can recall."""
    seen = [other for other in updated if new.scope.sees(other.scope)]
    if new.state == "quarantined":
        return Outcome("quarantined", new.id, "instruction")
    if any(new.id in other.conflicts_with for other in seen):
        return Outcome("conflicted", new.id, "disagreement")
    if new.overrides or any(other.replaced_by == new.id for other in seen):
        return Outcome("superseded", new.id, "change")
    return Outcome("stored", new.id, "outdated" if new.retired else "new")
