"""A few memories as `Memory.memories` would list them, without reading all the others."""

from collections.abc import Collection
from functools import partial

from memsys.core import versions
from memsys.core.records import Record, Scope
from memsys.engine.store.store import Store


def memories_with_ids(store: Store, ids: Collection[str], scope: Scope) -> list[Record]:
    owner, wanted = scope.owner, set(ids)
    with store.reading(owner):
        records = store.with_wordings(owner, wanted) if wanted else []
        # How a memory is shown depends on these.
        others = {id for one in records for id in (one.repeats, one.maybe_replaced_by, *one.conflicts_with) if id}
        if scope.project:
            others |= {one.id for one in store.overriding(owner) if wanted.intersection(one.overrides)}
        if others - wanted:
            records = store.with_wordings(owner, wanted | others)
    return [memory for memory in versions.memories(records, scope) if memory.id in wanted]


def history(store: Store, id: str, scope: Scope) -> list[Record]:
    """It reads only what replacements link to this memory, in either direction."""
    owner, linked = scope.owner, set[str]()
    with store.reading(owner):
        latest = {versions.find_exactly(partial(store.get, owner), id, scope).id}
        overrides = [{one.id, *one.overrides} for one in store.overriding(owner)] if scope.project else []
        while latest:
            linked |= latest
            found = {id for one in store.with_wordings(owner, latest) for id in (one.repeats, one.replaced_by) if id}
            found.update(one.id for one in store.replaced_by(owner, latest))
            latest = found.union(*(ids for ids in overrides if ids & latest)) - linked
        return versions.history(memories_with_ids(store, linked, scope), id, scope)
