"""Erase memories. Nothing here needs a model or an index."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, partial

from memsys.core.clock import now, to_micros
from memsys.core.errors import NotFoundError
from memsys.core.records import Owner, Record, Scope, key_of
from memsys.core.versions import Lookup, correction_of, find, follow, linked_ids, unlinked, with_versions
from memsys.engine.store.store import Changes, Store
from memsys.engine.store.tombstones import Tombstone
from memsys.text.normalise import flatten


def forget(store: Store, id: str, scope: Scope) -> None:
    """What the memory superseded stays retired."""
    try:
        with store.writing(scope.owner, "forget") as changes:
            remove(store, scope.owner, changes, would_forget(store, id, scope))
    except NotFoundError:
        # This may be the second try at an erasure that failed after its commit.
        if store.tombstones.unscrubbed():
            store.tombstones.scrub()
        raise
    store.tombstones.scrub()


def withdraw(store: Store, id: str, scope: Scope, until: datetime) -> None:
    """Hide all that `forget` would erase. A sweep erases it from `until`, unless the owner reinstates it first."""
    with store.writing(scope.owner, "withdraw") as changes:
        changes.updated += [replace(one, withdrawn_until=until) for one in would_forget(store, id, scope)]


def would_forget(store: Store, id: str, scope: Scope) -> list[Record]:
    """All that holds a memory's words: its versions and wordings, what was extracted from it, and its chat turns."""
    owner = scope.owner
    with store.reading(owner):
        get = cache(partial(store.get, owner))
        own = whole(store, owner, [find(get, id, scope)])
        extracted = [derived for record in own for derived in store.derived_from(owner, record.id)]
        # A memory that was also said elsewhere loses only the wording that came from this turn.
        wordings = [record for record in extracted if record.repeats]
        related = [*(record for record in extracted if not record.repeats), *_turns_of(store, get, own)]
        return list({record.id: record for record in (*own, *wordings, *whole(store, owner, related))}.values())


def whole(store: Store, owner: Owner, records: Iterable[Record]) -> list[Record]:
    """These memories with all their versions and wordings."""
    chains = with_versions(partial(store.get, owner), records).values()
    return [part for version in chains for part in (version, *store.wordings(owner, version.id))]


def remove(store: Store, owner: Owner, changes: Changes, records: Iterable[Record]) -> None:
    gone = {record.id: record for record in records}
    changes.removed += gone
    for id in sorted(linked_ids(gone.values()) - gone.keys()):
        if (other := store.get(owner, id)) and (mended := unlinked(other, gone)) != other:
            changes.updated.append(mended)


def erase(store: Store, scope: Scope) -> None:
    """The scope gets a tombstone of its own, for what a backup holds of it and the store does not."""
    with store.writing(scope.owner, "erase" if scope.project or scope.session else "erase_owner") as changes:
        tombstone = Tombstone(key_of(scope.owner), key_of((scope.project, scope.session)), "scope", to_micros(now()))
        records = store.records(scope.owner)
        note_difference(records, remaining(records, [tombstone], lambda _: 0), changes)
        store.tombstones.add([tombstone])
        store.drop_name_if_empty(tombstone.owner)
    store.tombstones.scrub()


def remaining(
    records: Sequence[Record], tombstones: Iterable[Tombstone], arrival: Callable[[Record], int]
) -> list[Record]:
    """An owner's records once these erasures are applied. A scope's takes only what arrived before it."""
    erased_at, reasons = defaultdict[str, int](int), {}
    for tombstone in tombstones:
        if tombstone.reason == "scope":
            erased_at[tombstone.id] = max(erased_at[tombstone.id], tombstone.at)
        else:
            reasons[tombstone.id] = tombstone.reason
    erasure = cache(lambda part: erased_at.get(key_of(part), 0))
    last_erasure = cache(lambda scope: max(map(erasure, _parts_of(scope))))
    if erased_at and (named := [record for record in records if last_erasure(record.scope) > arrival(record)]):
        records = _as_if_never_said(records, named)
    listed = [record for record in records if record.id in reasons]
    # An old version may be swept while its correction lives on.
    swept = {one.id: one for one in listed if reasons[one.id] == "sweep" and one.state == "corrected"}
    by_id: dict[str | None, Record] = {record.id: record for record in records}
    gone = with_versions(by_id.get, (record for record in listed if record.id not in swept)) | swept
    return [unlinked(record, gone) if gone else record for record in records if record.id not in gone]


def note_difference(before: Sequence[Record], after: Sequence[Record], changes: Changes) -> None:
    kept = {record.id: record for record in after}
    changes.removed += [record.id for record in before if record.id not in kept]
    changes.updated += [kept[record.id] for record in before if kept.get(record.id, record) != record]


def _as_if_never_said(records: Sequence[Record], named: Sequence[Record]) -> list[Record]:
    """Without the named records and what came of them. What they superseded or corrected holds again."""
    by_id: dict[str | None, Record] = {record.id: record for record in records}
    ids = {record.id for record in named}
    related = [*named, *(one for one in records if one.derived_from in ids)]
    related += [turn for one in named if not one.corrects and (turn := by_id.get(one.derived_from))]
    gone: dict[str | None, Record] = {}
    for record in related:
        while record.id not in gone:
            gone[record.id] = record
            record = by_id.get(correction_of(record), record)
    gone |= {one.id: one for one in records if one.repeats in gone and by_id[one.repeats].state == "corrected"}
    # A memory that was said again elsewhere lives on as its first remaining wording.
    heirs: dict[str | None, Record] = {
        one.repeats: one for one in reversed(records) if one.repeats in gone and one.id not in gone
    }
    return [_relinked(record, by_id, gone, heirs) for record in records if record.id not in gone]


def _relinked(
    record: Record, by_id: Mapping[str | None, Record], gone: Container[str | None], heirs: Mapping[str | None, Record]
) -> Record:
    def living(id: str | None) -> str | None:
        return heirs[id].id if id in heirs else None if id in gone else id

    if record.repeats in heirs and heirs[record.repeats].id == record.id:
        fields = ("state", "retired", "replaced_by", "maybe_replaced_by", "conflicts_with", "overrides")
        record = replace(record, repeats=None, **{name: getattr(by_id[record.repeats], name) for name in fields})
    # One that held at no time, as a quarantined one, has nothing to be given back.
    if record.replaced_by in gone and record.retired != record.created:
        later = follow(by_id.get, record, lambda one: one.replaced_by)
        successor = next((heirs.get(one.id, one) for one in later if living(one.id)), None)
        record = record.superseded_by(successor.id, successor.created) if successor else record.reinstated()
    return replace(
        record,
        repeats=living(record.repeats),
        maybe_replaced_by=living(record.maybe_replaced_by),
        conflicts_with=tuple(filter(None, map(living, record.conflicts_with))),
    )


def _parts_of(scope: Scope) -> set[tuple[str | None, str | None]]:
    """The parts of an owner's memory that a scope lies in, the whole among them."""
    return {(project, session) for project in (None, scope.project) for session in (None, scope.session)}


def _turns_of(store: Store, get: Lookup, records: Sequence[Record]) -> list[Record]:
    """The stored turns that these came from: by the message's id, or else by its words, in the same session."""
    turns, said = [], defaultdict(set)
    for record in records:
        if turn := get(record.derived_from):
            turns.append(turn)
        if record.derived_from:
            said[record.scope].add(flatten(record.text))
    for scope, texts in said.items():
        candidates = (turn for turn in store.turns(scope.owner, scope.session) if turn.scope == scope)
        turns += [turn for turn in candidates if any(map(flatten(turn.text).__contains__, texts))]
    return turns
