"""A page of a person's memories. Only those on it are read whole."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import get_args

from memsys.core.clock import NEVER, to_micros
from memsys.core.records import Owner, Record, Scope
from memsys.engine import Memory
from memsys.serve.http import shapes
from memsys.text.normalise import flatten, other_wordings

_OWNERS_KEPT = 32

Entry = str | tuple[str, str]
"""A memory's id; for a pair that disagrees, with its rival's."""


@dataclass(frozen=True, slots=True)
class _Contents:
    """What each view holds, newest first. It has no memory's text."""

    views: dict[shapes.View, list[Entry]]
    projects: list[str]
    head: tuple[int, int]
    since: int
    until: int
    """When the next memory expires, which changes its view."""


class Listings:
    """Keeps the contents of the latest owners' views until their memories change."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._store = memory, memory.store
        self._lock, self._kept = threading.Lock(), OrderedDict[Owner, _Contents]()

    def page(self, asked: shapes.Browse, scope: Scope, at: datetime) -> shapes.Listing:
        with self._store.reading(scope.owner):
            contents = self._contents(scope.owner, at)
            entries = contents.views[asked.view]
            if parts := flatten(asked.contains).split():
                matching = self._having_words(scope.owner, parts)
                entries = [entry for entry in entries if _id_of(entry) in matching]
            on_page = entries[asked.offset : asked.offset + asked.limit]
            records = self._with_related(set(map(_id_of, on_page)), scope)
        shown = (
            records[one] if isinstance(one, str) else replace(records[one[0]], conflicts_with=one[1:])
            for one in on_page
        )
        return shapes.Listing(
            org=scope.org,
            user=scope.user,
            memories=listed(shown, records, at),
            total=len(entries),
            counts={view: len(held) for view, held in contents.views.items()},
            projects=contents.projects,
        )

    def _contents(self, owner: Owner, at: datetime) -> _Contents:
        head = self._store.head(owner)
        with self._lock:
            contents = self._kept.pop(owner, None)
        if not (contents and contents.head == head and contents.since <= to_micros(at) < contents.until):
            contents = self._read_contents(owner, head, at)
        with self._lock:
            self._kept[owner] = contents
            if len(self._kept) > _OWNERS_KEPT:
                self._kept.popitem(last=False)
        return contents

    def _read_contents(self, owner: Owner, head: tuple[int, int], at: datetime) -> _Contents:
        rows = self._store.outlines.newest_first(owner, at)
        views: dict[shapes.View, list[Entry]] = {view: [] for view in get_args(shapes.View)}
        corrected, until = {row["corrects"] for row in rows}, NEVER
        older = {row["id"] for row in rows if row["standing"] == "active"}
        for row in rows:
            id, standing = row["id"], row["standing"]
            if standing == "active":
                views["current"].append(id)
                if rivals := row["conflicts_with"]:
                    views["review"] += [(id, rival) for rival in rivals.split() if rival in older]
                older.remove(id)
                until = min(until, row["valid_until"] or NEVER)
            elif standing != "withdrawn":
                views["review" if standing == "quarantined" else "past"].append(id)
            elif id not in corrected:  # its earlier versions go and come back with it
                views["withdrawn"].append(id)
        return _Contents(views, sorted({row["project"] for row in rows} - {None}), head, to_micros(at), until)

    def _having_words(self, owner: Owner, parts: Sequence[str]) -> set[str | None]:
        """A wording that has them counts for its memory."""
        texts = ((flatten(text), ids) for *ids, text in self._store.outlines.texts(owner))
        return {id for text, ids in texts if all(map(text.__contains__, parts)) for id in ids}

    def _with_related(self, ids: set[str], scope: Scope) -> dict[str, Record]:
        """With their rivals, and what amended or overrode them."""
        records = self._memory.memories_with_ids(ids, scope)
        related = {id for one in records for id in (one.maybe_replaced_by, *one.conflicts_with) if id}
        related |= {one.id for one in self._store.overriding(scope.owner) if ids.intersection(one.overrides)}
        return {one.id: one for one in (*records, *self._memory.memories_with_ids(related - ids, scope))}


def _id_of(entry: Entry) -> str:
    return entry if isinstance(entry, str) else entry[0]


def _conflicting(record: Record, records: Mapping[str, Record], at: datetime) -> list[Record]:
    ids = record.conflicts_with if record.standing(at) == "active" else ()
    return [records[id] for id in ids if id in records and records[id].standing(at) == "active"]


def _amendment(record: Record, records: Mapping[str, Record]) -> shapes.ShownRecord | None:
    newer = records.get(record.maybe_replaced_by or "")
    return shapes.ShownRecord.of(newer) if newer and record.amended else None


def listed(shown: Iterable[Record], records: Mapping[str, Record], at: datetime) -> list[shapes.ListedRecord]:
    replaced_in = defaultdict(set)
    for newer in records.values():
        for id in newer.overrides:
            if newer.scope.project and id in records and records[id].is_overridden_by(newer):
                replaced_in[id].add(newer.scope.project)
    return [
        shapes.ListedRecord.of(
            record,
            standing=record.standing(at),
            rivals=list(map(shapes.ShownRecord.of, _conflicting(record, records, at))),
            wordings=list(map(shapes.ShownRecord.of, other_wordings(record))),
            replaced_in=sorted(replaced_in[record.id]),
            amended_by=_amendment(record, records),
        )
        for record in shown
    ]
