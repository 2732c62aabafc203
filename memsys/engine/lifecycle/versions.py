"""Find a memory, and follow its corrections."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from memsys.engine.errors import NotFoundError
from memsys.engine.records import ID_PATTERN, Record, Scope

Lookup = Callable[[str | None], Record | None]
"""One owner's record by its id, if there is one."""


def find(get: Lookup, id: object, scope: Scope) -> Record:
    record = get(id) if isinstance(id, str) and re.fullmatch(ID_PATTERN, id) else None
    if record is None or not scope.reaches(record.scope):
        raise NotFoundError
    return record


def versions(get: Lookup, record: Record) -> list[Record]:
    """A memory and its corrections, oldest first."""
    earlier = _follow(get, record, lambda one: one.corrects)
    later = _follow(get, record, lambda one: one.replaced_by if one.state == "corrected" else None)
    return [*reversed(earlier), record, *later]


def history(records: Sequence[Record], id: object, scope: Scope) -> list[Record]:
    """All of these records that led to the same current memory as this one did."""
    by_id: dict[str | None, Record] = {record.id: record for record in records}

    def latest(record: Record) -> str:
        return [record, *_follow(by_id.get, record, lambda one: one.replaced_by)][-1].id

    current = latest(find(by_id.get, id, scope))
    return [record for record in records if latest(record) == current]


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
    return replace(record, corrects=corrects, replaced_by=replaced_by, conflicts_with=rivals)


def linked_ids(records: Iterable[Record]) -> set[str]:
    return {id for one in records for id in (one.corrects, one.replaced_by, *one.conflicts_with) if id}


def _follow(get: Lookup, record: Record, link: Callable[[Record], str | None]) -> list[Record]:
    seen = {record.id: record}
    while (following := get(link(record))) and following.id not in seen:
        record = seen[following.id] = following
    return list(seen.values())[1:]
