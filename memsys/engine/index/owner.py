"""One owner's memories, laid out for filtering and search."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memsys.core.arrays import Columns
from memsys.core.clock import NEVER, local_date, to_micros
from memsys.core.records import (
    SECRET_MARK,
    SENSITIVITIES,
    SOURCES,
    TYPES,
    Mask,
    MemoryType,
    Record,
    Rows,
    Sensitivity,
)
from memsys.engine.config import RecallConfig
from memsys.engine.index.vectors import VectorIndex
from memsys.engine.store.store import Changes
from memsys.text.bm25 import KeywordIndex
from memsys.text.dates import periods
from memsys.text.normalise import wording_key
from memsys.text.tokens import LANGUAGES, language, terms

NO_ROW = -1
_GONE = -NEVER
_OF_WORDING = ("text", "normalised", "source", "speaker", "created", "utc_offset", "scope", "derived_from")
_TRAITS = {
    **dict.fromkeys(("type", "source", "sensitivity", "language"), np.int8),
    **dict.fromkeys(("question", "conflicted", "redacted", "dated", "amended"), np.bool_),
    # Days are ordinals; a memory that names no date has its own day as its event.
    **dict.fromkeys(("day", "event_first", "event_last", "project"), np.int32),
    # These four are `NO_ROW` where there is none.
    **dict.fromkeys(("speaker", "session", "previous", "next"), np.int32),
    **dict.fromkeys(("start", "end", "past_end", "confirmed"), np.int64),
    "confidence": np.float64,
}


class OwnerIndex:
    """Rows are numbered in order of arrival and never reused."""

    def __init__(self, config: RecallConfig) -> None:
        self.head = (0, 0)
        """The store's generation and the owner's revision that it reflects."""
        self.vectors = VectorIndex(config.hnsw_from)
        self.keywords = KeywordIndex(config.bm25_k1, config.bm25_b)
        self.records: dict[int, Record] = {}
        """By row. A wording's row has its memory, in the wording's words."""
        self.row_of: dict[str, int] = {}
        self.speakers: dict[str, int] = {}
        self._wordings: dict[str | None, Record] = {}
        self._wording_ids: defaultdict[str, list[str]] = defaultdict(list)
        self._overriding: dict[str, Record] = {}
        self._traits = Columns(_TRAITS)
        self._projects: dict[str | None, int] = {None: 0}
        self._sessions: dict[tuple[str | None, str], int] = {}
        self._turns: defaultdict[int, list[int]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._traits)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records.values())

    def trait(self, name: str) -> NDArray[Any]:
        """One column of `_TRAITS`, for all rows."""
        return self._traits[name]

    def session_sizes(self, sessions: Rows) -> Rows:
        return np.array([len(self._turns.get(session, ())) for session in sessions.tolist()])

    def get(self, id: str | None) -> Record | None:
        return self._wordings.get(id) or (self.records[self.row_of[id]] if id in self.row_of else None)

    def wordings_of(self, id: str) -> list[Record]:
        return [self._wordings[wording] for wording in self._wording_ids.get(id, ())]

    def at(self, rows: Rows) -> list[Record]:
        return [self.records[row] for row in rows.tolist()]

    def apply(self, head: tuple[int, int], changes: Changes) -> None:
        self.vectors.reserve(len(changes.added))
        for id in changes.removed:
            if (row := self.row_of.pop(id, None)) is not None:
                self._traits.set(row, end=_GONE, past_end=_GONE)
                self._unlist(id)
                del self.records[row]
        for record, vectors in changes.added:
            if record.id not in self.row_of:
                self._append(record)
                self.vectors.add(vectors)
            self._unlist(record.id)
            if record.repeats:
                self._wordings[record.id] = record
                self._wording_ids[record.repeats].append(record.id)
            elif record.overrides:
                self._overriding[record.id] = record
            self._update(self.row_of[record.id], record)
        for id in {record.repeats or record.id for record, _ in changes.added} & self._wording_ids.keys():
            self._update_wordings(id)
        self.head = head

    def visible(
        self,
        project: str | None,
        at: datetime,
        types: Collection[MemoryType] | None = None,
        max_sensitivity: Sensitivity | None = None,
        *,
        past: bool = False,
    ) -> Mask:
        """The rows that a query may see; with `past`, the superseded too. Nothing outside them is ever scored."""
        moment = to_micros(at)
        projects = self.trait("project")
        mask: Mask = (self.trait("start") <= moment) & (moment < self.trait("past_end" if past else "end"))
        mask &= (projects == 0) | (projects == self._projects.get(project, 0))
        if project and self._overriding:
            mask[self._overridden(project, at)] = False
        if types is not None:
            mask &= np.array([name in types for name in TYPES]).take(self.trait("type"))
        if max_sensitivity is not None:
            mask &= self.trait("sensitivity") <= SENSITIVITIES.index(max_sensitivity)
        return mask

    def claims(self, project: str | None, at: datetime, *, elsewhere: bool = False) -> Mask:
        """The claims of this project that have not ended by `at`, later ones included.

        Or those `elsewhere` that are recalled together with them: with no project, or for no project, with any.
        """
        projects = self.trait("project")
        is_own = projects == self._projects.get(project, -1)
        mask: Mask = (projects == 0 if project else ~is_own) if elsewhere else is_own
        mask &= (to_micros(at) < self.trait("end")) & (self.trait("type") != TYPES.index("turn"))
        mask[self._overridden(project, at)] = False
        return mask

    def _overridden(self, project: str | None, at: datetime) -> list[int]:
        """The rows of memories with no project that a memory of this project has replaced."""
        return [
            self.row_of[part.id]
            for newer in self._overriding.values()
            if newer.scope.project == project and newer.created <= at
            for older in map(self.get, newer.overrides)
            if older and older.is_overridden_by(newer)
            for part in (older, *self.wordings_of(older.id))
        ]

    def _append(self, record: Record) -> None:
        row = self.row_of[record.id] = len(self)
        scope = record.scope
        self.keywords.add(terms(record.text))
        self._traits.append(
            start=to_micros(record.created),
            project=self._projects.setdefault(scope.project, len(self._projects)),
            question=record.normalised.endswith("?"),
            redacted=SECRET_MARK in record.text,
            language=LANGUAGES.index(language(record.text)),
            speaker=self.speakers.setdefault(record.speaker, len(self.speakers)) if record.speaker else NO_ROW,
            session=NO_ROW,
            previous=NO_ROW,
            next=NO_ROW,
        )
        if record.type == "turn" and scope.session:
            self._link(row, self._sessions.setdefault((scope.project, scope.session), len(self._sessions)))

    def _unlist(self, id: str) -> None:
        self._overriding.pop(id, None)
        if (wording := self._wordings.pop(id, None)) and wording.repeats:
            self._wording_ids[wording.repeats].remove(id)

    def _update_wordings(self, id: str) -> None:
        """A wording's row shows its memory in those words. The same words said again need no row."""
        if (memory := self.get(id)) is None:
            return
        seen = {wording_key(memory)}
        for wording in sorted(self.wordings_of(id), key=lambda one: self.row_of[one.id]):
            row = self.row_of[wording.id]
            self._update(row, replace(memory, **{name: getattr(wording, name) for name in _OF_WORDING}))
            if wording.withdrawn_until or wording_key(wording) in seen:
                self._traits.set(row, end=_GONE, past_end=_GONE)
            seen.add(wording_key(wording))

    def _link(self, row: int, session: int) -> None:
        """Put a turn between its neighbours in time, whatever the order of arrival."""
        turns, starts = self._turns[session], self.trait("start")
        place = bisect(turns, starts[row], key=starts.__getitem__)
        turns.insert(place, row)
        self._traits.set(row, session=session)
        for earlier, later in pairwise(turns[max(place - 1, 0) : place + 2]):
            self._traits.set(earlier, next=later)
            self._traits.set(later, previous=earlier)

    def _update(self, row: int, record: Record) -> None:
        self.records[row] = record
        day = local_date(record.created, record.utc_offset)
        events = periods(record.normalised, day)
        first, last = events[0] if events else (day, day)
        end = min(to_micros(record.valid_until), to_micros(record.retired))
        is_hidden = record.state == "quarantined" or record.withdrawn_until
        has_held = record.state == "superseded" and record.retired != record.created
        self._traits.set(
            row,
            start=to_micros(record.created),
            end=_GONE if is_hidden else end,
            past_end=_GONE if is_hidden else to_micros(record.valid_until) if has_held else end,
            amended=record.amended,
            day=day.toordinal(),
            event_first=first.toordinal(),
            event_last=last.toordinal(),
            dated=bool(events),
            type=TYPES.index(record.type),
            source=SOURCES.index(record.source),
            sensitivity=SENSITIVITIES.index(record.sensitivity),
            confirmed=to_micros(record.confirmed),
            confidence=record.confidence,
            conflicted=bool(record.conflicts_with or record.maybe_replaced_by),
        )
