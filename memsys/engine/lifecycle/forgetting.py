"""Erase memories. What they superseded stays retired. Nothing here needs a model or an index."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import partial

from memsys.engine.clock import now, to_micros
from memsys.engine.config import Config
from memsys.engine.errors import NotFoundError
from memsys.engine.lifecycle.versions import find, linked_ids, unlinked, versions
from memsys.engine.records import Owner, Record, Scope
from memsys.engine.store.rows import key_of
from memsys.engine.store.store import Changes, Store
from memsys.engine.store.tombstones import Tombstone


def forget(store: Store, id: str, scope: Scope) -> None:
    try:
        with store.writing(scope.owner, "forget") as changes:
            record = find(partial(store.get, scope.owner), id, scope)
            remove(store, scope.owner, changes, _with_kin(store, scope.owner, [record]))
    except NotFoundError:
        # This may be the second try at an erasure that failed after its commit.
        if store.tombstones.unscrubbed():
            store.tombstones.scrub()
        raise
    store.tombstones.scrub()


def erase(store: Store, scope: Scope) -> None:
    """The scope gets a tombstone of its own, for what a backup holds of it and the store does not."""
    with store.writing(scope.owner, "erase" if scope.project or scope.session else "erase_owner") as changes:
        part = key_of((scope.project, scope.session))
        named = [record for record in store.records(scope.owner) if part in _parts_of(record.scope)]
        remove(store, scope.owner, changes, _with_kin(store, scope.owner, named))
        store.tombstones.add([Tombstone(key_of(scope.owner), part, "scope", to_micros(now()))])
    store.tombstones.scrub()


def sweep(store: Store, config: Config, at: datetime) -> int:
    """Purge what is due. Returns how many memories that was."""
    purged = 0
    for owner in store.owners(ending_by=at):
        with store.writing(owner, "sweep") as changes:
            get = partial(store.get, owner)
            # Earlier versions mean nothing without the last one.
            doomed = [
                version
                for record in due(store, owner, config, at)
                for version in ([record] if record.state == "corrected" else versions(get, record))
            ]
            remove(store, owner, changes, doomed)
        purged += len(changes.removed)
        with store.db.transaction("write", key_of(owner)):
            store.note_first_end(owner)
    store.journal.trim(now() - timedelta(config.purge.audit_days))
    store.tombstones.scrub()
    return purged


def due(store: Store, owner: Owner, config: Config, at: datetime) -> list[Record]:
    def is_due(record: Record) -> bool:
        graces = config.purge.grace_days
        # A type's grace is for ordinary data: sensitive data has only what its own level is given.
        days = graces.get(record.type, 0.0)
        days = days if record.sensitivity == "normal" else min(days, graces.get(record.sensitivity, 0.0))
        return record.valid_until is not None and at - record.valid_until >= timedelta(days)

    return list(filter(is_due, store.ended(owner, at)))


def buried(records: list[Record], tombstones: Iterable[Tombstone], scopes_after: int) -> dict[str, Record]:
    """Those of an owner's records that these tombstones cover. A scope's counts only if it is later than a time."""
    by_id: dict[str | None, Record] = {record.id: record for record in records}
    reasons = {one.id: one.reason for one in tombstones if one.reason != "scope" or one.at > scopes_after}
    has_scopes = "scope" in reasons.values()
    gone = {}
    for record in records:
        if reasons.get(record.id) == "sweep" and record.state == "corrected":
            gone[record.id] = record
        elif record.id in reasons or (has_scopes and not reasons.keys().isdisjoint(_parts_of(record.scope))):
            gone |= {version.id: version for version in versions(by_id.get, record)}
    return gone


def _parts_of(scope: Scope) -> set[str]:
    """The keys of the parts of an owner's memory that a scope lies in, the whole among them."""
    return {key_of((project, session)) for project in (None, scope.project) for session in (None, scope.session)}


def remove(store: Store, owner: Owner, changes: Changes, records: Iterable[Record]) -> None:
    gone = {record.id: record for record in records}
    changes.removed += gone
    for id in sorted(linked_ids(gone.values()) - gone.keys()):
        if (other := store.get(owner, id)) and (mended := unlinked(other, gone)) != other:
            changes.updated.append(mended)


def _with_kin(store: Store, owner: Owner, records: Iterable[Record]) -> list[Record]:
    """With all that holds the same words: other versions, what was extracted from them, and the turn they came from."""
    get = partial(store.get, owner)
    own = [version for record in records for version in versions(get, record)]
    extracted = [derived for record in own for derived in store.derived_from(owner, record.id)]
    origins = [origin for record in own if (origin := get(record.derived_from))]
    return own + [version for record in (*extracted, *origins) for version in versions(get, record)]
