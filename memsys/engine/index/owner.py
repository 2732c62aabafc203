"""One owner's memories, laid out for filtering and search."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memsys.engine.clock import NEVER, local_date, to_micros
from memsys.engine.config import RecallConfig
from memsys.engine.index.growing import GrowingArray
from memsys.engine.index.keywords import KeywordIndex
from memsys.engine.index.vectors import VectorIndex
from memsys.engine.records import (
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
from memsys.engine.store.store import Changes
from memsys.engine.text.dates import periods
from memsys.engine.text.tokens import LANGUAGES, language, terms

NO_ROW = -1
_GONE = -NEVER
_TRAITS = np.dtype(
    [
        *((name, np.int8) for name in ("type", "source", "sensitivity", "language")),
        *((name, np.bool_) for name in ("question", "conflicted", "redacted")),
        # Days are ordinals; a memory that names no date has its own day as its event.
        *((name, np.int32) for name in ("day", "event_first", "event_last")),
        ("dated", np.bool_),
        # These four are `NO_ROW` where there is none.
        *((name, np.int32) for name in ("speaker", "session", "previous", "next")),
        ("confirmed", np.int64),
        ("confidence", np.float64),
    ]
)


class OwnerIndex:
    """Rows are numbered in order of arrival and never reused."""

    def __init__(self, config: RecallConfig) -> None:
        self.head = (0, 0)
        """The store's generation and the owner's revision that it reflects."""
        self.vectors = VectorIndex(config.hnsw_from)
        self.keywords = KeywordIndex(config.bm25_k1, config.bm25_b)
        self.records: dict[int, Record] = {}
        self.row_of: dict[str, int] = {}
        self.speakers: dict[str, int] = {}
        self._traits = GrowingArray(_TRAITS)
        # What every query filters on is kept in contiguous columns.
        self._starts = GrowingArray(np.int64)
        self._ends = GrowingArray(np.int64)
        self._project = GrowingArray(np.int32)
        self._projects: dict[str | None, int] = {None: 0}
        self._sessions: dict[tuple[str | None, str], int] = {}
        self._turns: defaultdict[int, list[int]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records.values())

    def trait(self, name: str) -> NDArray[Any]:
        """One column of `_TRAITS`, for all rows."""
        return self._traits.values[name]

    def session_size(self, session: int) -> int:
        return len(self._turns.get(session, ()))

    def get(self, id: str | None) -> Record | None:
        return self.records[self.row_of[id]] if id in self.row_of else None

    def at(self, rows: Rows) -> list[Record]:
        return [self.records[row] for row in rows.tolist()]

    def apply(self, head: tuple[int, int], changes: Changes) -> None:
        for record, vectors in changes.added:
            if record.id not in self.row_of:
                self._append(record)
                self.vectors.add(vectors)
            self._update(record)
        for id in changes.removed:
            if (row := self.row_of.pop(id, None)) is not None:
                self._ends.values[row] = _GONE
                del self.records[row]
        self.head = head

    def visible(
        self,
        project: str | None,
        at: datetime,
        types: Collection[MemoryType] | None = None,
        max_sensitivity: Sensitivity | None = None,
    ) -> Mask:
        """The rows that a query may see. Nothing outside them is ever scored."""
        moment = to_micros(at)
        projects = self._project.values
        mask: Mask = (self._starts.values <= moment) & (moment < self._ends.values)
        mask &= (projects == 0) | (projects == self._projects.get(project, 0))
        if types is not None:
            mask &= np.isin(self.trait("type"), [TYPES.index(name) for name in types])
        if max_sensitivity is not None:
            mask &= self.trait("sensitivity") <= SENSITIVITIES.index(max_sensitivity)
        return mask

    def claims(self, project: str | None, at: datetime) -> Mask:
        """The claims of exactly this project that have not ended by `at`, later ones included."""
        mask: Mask = (self._project.values == self._projects.get(project, -1)) & (to_micros(at) < self._ends.values)
        mask &= self.trait("type") != TYPES.index("turn")
        return mask

    def _append(self, record: Record) -> None:
        row = self.row_of[record.id] = len(self)
        scope = record.scope
        self._starts.append(to_micros(record.created))
        self._project.append(self._projects.setdefault(scope.project, len(self._projects)))
        self.keywords.add(terms(record.text))
        self._ends.append(_GONE)
        self._traits.append(np.zeros((), _TRAITS))
        day = local_date(record.created, record.utc_offset)
        events = periods(record.normalised, day)
        first, last = events[0] if events else (day, day)
        self._set(row, day=day.toordinal(), event_first=first.toordinal(), event_last=last.toordinal())
        self._set(
            row, dated=bool(events), question=record.normalised.endswith("?"), redacted=SECRET_MARK in record.text
        )
        self._set(row, language=LANGUAGES.index(language(record.text)))
        self._set(row, speaker=NO_ROW, session=NO_ROW, previous=NO_ROW, next=NO_ROW)
        if record.speaker:
            self._set(row, speaker=self.speakers.setdefault(record.speaker, len(self.speakers)))
        if record.type == "turn" and scope.session:
            self._link(row, self._sessions.setdefault((scope.project, scope.session), len(self._sessions)))

    def _link(self, row: int, session: int) -> None:
        """Put a turn between its neighbours in time, whatever the order of arrival."""
        turns = self._turns[session]
        place = bisect(turns, self._starts.values[row], key=self._starts.values.__getitem__)
        turns.insert(place, row)
        self._set(row, session=session)
        for earlier, later in pairwise(turns[max(place - 1, 0) : place + 2]):
            self._set(earlier, next=later)
            self._set(later, previous=earlier)

    def _update(self, record: Record) -> None:
        row = self.row_of[record.id]
        self.records[row] = record
        self._starts.values[row] = to_micros(record.created)
        end = min(to_micros(record.valid_until), to_micros(record.retired))
        self._ends.values[row] = _GONE if record.state == "quarantined" else end
        self._set(row, type=TYPES.index(record.type), sensitivity=SENSITIVITIES.index(record.sensitivity))
        self._set(row, confirmed=to_micros(record.confirmed), confidence=record.confidence)
        self._set(row, conflicted=bool(record.conflicts_with), source=SOURCES.index(record.source))

    def _set(self, row: int, **traits: float) -> None:
        entry = self._traits.values[row]
        for name, value in traits.items():
            entry[name] = value
