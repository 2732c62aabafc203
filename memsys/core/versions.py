"""Find a memory, and follow its corrections."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from memsys.core.errors import NotFoundError
from memsys.core.records import ID_PATTERN, Record, Scope, links_within

Lookup = Callable[[str | None], Record | None]
"""One owner's record by its id, if there is one."""


def find(get: Lookup, id: object, scope: Scope) -> Record:
    """The memory that has this id, or whose wording has."""
    record = find_exactly(get, id, scope)
    return get(record.repeats) or record


def find_exactly(get: Lookup, id: object, scope: Scope) -> Record:
    record = get(id) if isinstance(id, str) and re.fullmatch(ID_PATTERN, id) else None
    if record is None or not scope.reaches(record.scope):
        raise NotFoundError
    return record


def versions(get: Lookup, record: Record) -> list[Record]:
    """A memory and its corrections, oldest first."""
    return [*reversed(follow(get, record, lambda one: one.corrects)), record, *follow(get, record, correction_of)]


def correction_of(record: Record) -> str | None:
    return record.replaced_by if record.state == "corrected" else None


def with_versions(get: Lookup, records: Iterable[Record]) -> dict[str, Record]:
    """Each chain is walked once, however many of its records are given."""
    found: dict[str, Record] = {}
    for record in records:
        if record.id not in found:
            found |= {version.id: version for version in versions(get, record)}
    return found


def memories(records: Sequence[Record], scope: Scope) -> list[Record]:
    """An owner's records as a scope has them, oldest first, each with its wordings."""
    reached = sorted((record for record in records if scope.reaches(record.scope)), key=lambda record: record.created)
    ids = {record.id for record in reached}
    living = {record.id for record in reached if not record.withdrawn_until}
    wordings, overriders = defaultdict(list), defaultdict(list)
    for record in reached:
        wordings[record.repeats].append(record)
        for id in record.overrides if scope.project else ():
            overriders[id].append(record)

    def shown(record: Record) -> Record:
        if record.id in wordings or record.conflicts_with or record.maybe_replaced_by:
            record = replace(record, wordings=tuple(wordings.get(record.id, ())), **links_within(record, living))
        if record.withdrawn_until:
            return replace(record, state="withdrawn")
        newer = next(filter(record.is_overridden_by, overriders.get(record.id, ())), None)
        return record.superseded_by(newer.id, newer.created) if newer and record.state == "active" else record

    return [shown(record) for record in reached if record.repeats not in ids]


def history(memories: Sequence[Record], id: object, scope: Scope) -> list[Record]:
    """All of these memories that led to the same current one as this one did."""
    by_id: dict[str | None, Record] = {one.id: one for memory in memories for one in (memory, *memory.wordings)}
    record = find(by_id.get, id, scope)
    replaced = defaultdict(list)
    for memory in memories:
        replaced[memory.replaced_by].append(memory.id)
    waiting, found = [[record, *follow(by_id.get, record, lambda one: one.replaced_by)][-1].id], set[str]()
    while waiting:
        found.add(later := waiting.pop())
        waiting += replaced.pop(later, ())
    return [memory for memory in memories if memory.id in found]


def unlinked(record: Record, gone: Mapping[str, Record]) -> Record:
    """The record as it must be once others are gone: in no conflict with them, and its history still one chain."""
    corrects, replaced_by = record.corrects, record.replaced_by
    for _ in gone if corrects in gone or replaced_by in gone else ():
        if corrects and corrects in gone:
            corrects = gone[corrects].corrects
        elif replaced_by and replaced_by in gone and record.state == "corrected" == gone[replaced_by].state:
            replaced_by = gone[replaced_by].replaced_by
        else:
            break
    rivals = tuple(id for id in record.conflicts_with if id not in gone)
    repeats = None if record.repeats in gone else record.repeats
    return replace(record, corrects=corrects, replaced_by=replaced_by, conflicts_with=rivals, repeats=repeats)


def linked_ids(records: Iterable[Record]) -> set[str]:
    return {id for one in records for id in (one.corrects, one.replaced_by, *one.conflicts_with) if id}


def follow(get: Lookup, record: Record, link: Callable[[Record], str | None]) -> list[Record]:
    seen = {record.id: record}
    while (following := get(link(record))) and following.id not in seen:
        record = seen[following.id] = following
    return list(seen.values())[1:]
