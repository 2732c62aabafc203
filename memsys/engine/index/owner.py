"""One owner's memories, laid out for filtering and search."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from memsys.core.arrays import Columns, GrowingArray
from memsys.core.clock import NEVER, to_micros
from memsys.core.records import SENSITIVITIES, SOURCES, TYPES, Mask, MemoryType, Owner, Record, Rows, Sensitivity
from memsys.engine.config import RecallConfig
from memsys.engine.index.records import Records
from memsys.engine.index.vectors import VectorIndex
from memsys.engine.store.analyses import TEXT_TRAITS, Analyses
from memsys.engine.store.rows import COLUMNS, Cells, column, record_maker
from memsys.engine.store.store import Head
from memsys.engine.store.vectors import Windows
from memsys.text.bm25 import KeywordIndex

NO_ROW = -1
_GONE = -NEVER
_MAX_BUILT_RECORDS = 1_000
_OF_WORDING = np.isin(COLUMNS, ("content", "source", "created", "utc_offset", "project", "session", "derived_from"))
_TRAITS: dict[str, DTypeLike] = {
    **TEXT_TRAITS,
    **dict.fromkeys(("type", "source", "sensitivity"), np.int8),
    **dict.fromkeys(("conflicted", "amended"), np.bool_),
    "project": np.int32,
    # These four are `NO_ROW` where there is none.
    **dict.fromkeys(("speaker", "session", "previous", "next"), np.int32),
    **dict.fromkeys(("start", "end", "past_end", "confirmed"), np.int64),
    "confidence": np.float64,
}


class OwnerIndex:
    """Rows are numbered in order of arrival and never reused."""

    def __init__(self, owner: Owner, config: RecallConfig) -> None:
        self.head: Head = (0, 0)
        self.vectors = VectorIndex(config.hnsw_from)
        self.keywords = KeywordIndex(config.bm25_k1, config.bm25_b)
        self.row_of: dict[str, int] = {}
        self.speakers: dict[str, int] = {}
        self._cells = GrowingArray(object)
        self._make = lru_cache(_MAX_BUILT_RECORDS)(record_maker(owner))
        self._wordings: dict[str | None, tuple[Any, ...]] = {}
        """Their own cells, by id."""
        self._repeated: dict[str, str] = {}
        self._wording_ids: defaultdict[str, list[str]] = defaultdict(list)
        self._overriding: dict[str, Record] = {}
        self._traits = Columns(_TRAITS)
        self._projects: dict[Hashable, int] = {None: 0}
        self._sessions: dict[Hashable, int] = {}
        self._session_sizes: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._traits)

    @property
    def records(self) -> Records:
        """By row. A wording's row has its memory, in the wording's words."""
        return Records(self._cells.values, self._make)

    def trait(self, name: str) -> NDArray[Any]:
        """One column of `_TRAITS`, for all rows."""
        return self._traits[name]

    def session_sizes(self, sessions: Rows) -> Rows:
        return np.array([self._session_sizes.get(session, 0) for session in sessions.tolist()])

    def get(self, id: str | None) -> Record | None:
        return self._make(self._own_cells(id)) if id in self.row_of else None

    def wordings_of(self, id: str) -> list[Record]:
        return [self._make(self._wordings[wording]) for wording in self._wording_ids.get(id, ())]

    def at(self, rows: Rows) -> list[Record]:
        return list(self.records.take(rows))

    def remove(self, ids: Iterable[str]) -> None:
        rows = {id: self.row_of.pop(id) for id in ids if id in self.row_of}
        gone = np.array(list(rows.values()), np.intp)
        sessions = self.trait("session")[gone]
        self._traits.set(gone, end=_GONE, past_end=_GONE, session=NO_ROW)
        self._cells.values[gone] = None
        self._make.cache_clear()
        self._link(sessions)
        self._update_wordings(self._unlist(rows))

    def update(self, cells: Cells, analyses: Analyses, windows: Windows) -> None:
        """Take in new memories, and the present state of known ones."""
        ids, known = column(cells, "id").tolist(), len(self)
        rows = np.array([self.row_of.get(id, NO_ROW) for id in ids], np.intp)
        is_new = rows == NO_ROW
        if is_new.any():
            rows[is_new] = np.arange(known, known + np.count_nonzero(is_new))
            lengths = analyses.traits["terms"]
            self.keywords.extend(analyses.terms[is_new.repeat(lengths)], lengths[is_new])
            self.vectors.extend(windows.where(is_new), windows.counts[is_new])
            self._append(rows[is_new], cells if is_new.all() else cells[is_new], analyses.traits[is_new])
        self._cells.values[rows[~is_new]] = cells[~is_new]
        self._traits.set(rows, **{name: analyses.traits[name] for name in TEXT_TRAITS}, **_state_traits(cells))
        self._update_wordings(self._unlist(column(cells, "id")[~is_new]) | self._list(cells))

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

    def _own_cells(self, id: str) -> tuple[Any, ...]:
        return self._wordings.get(id) or tuple(self._cells.values[self.row_of[id]].tolist())

    def _append(self, rows: Rows, cells: Cells, traits: NDArray[Any]) -> None:
        """With the traits that never change."""
        self.row_of.update(zip(column(cells, "id").tolist(), rows.tolist(), strict=True))
        self._cells.extend(cells)
        self._traits.extend(len(rows))
        self._traits.set(
            rows,
            start=_times(cells, "created"),
            project=_numbered(column(cells, "project").tolist(), self._projects),
            speaker=self._speakers_of(rows, traits["speaker_hash"].tolist()),
            session=NO_ROW,
            previous=NO_ROW,
            next=NO_ROW,
        )
        is_turn = (column(cells, "type") == "turn") & column(cells, "session").astype(bool)
        if is_turn.any():
            scopes = zip(column(cells, "project")[is_turn], column(cells, "session")[is_turn], strict=True)
            self._traits.set(rows[is_turn], session=_numbered(scopes, self._sessions))
            self._link(self.trait("session")[rows])

    def _speakers_of(self, rows: Rows, hashes: list[int]) -> list[int]:
        """A name lies in a memory's content, so one record is built for each speaker."""
        numbers = {}
        for speaker, row in dict(zip(hashes, rows.tolist(), strict=True)).items():
            name = speaker and self.records[row].speaker
            numbers[speaker] = self.speakers.setdefault(name, len(self.speakers)) if name else NO_ROW
        return [numbers[speaker] for speaker in hashes]

    def _link(self, sessions: NDArray[np.int32]) -> None:
        """Put each turn of these sessions between its neighbours in time, whatever the order of arrival."""
        turns = np.flatnonzero(np.isin(self.trait("session"), sessions[sessions != NO_ROW]))
        turns = turns[np.lexsort((self.trait("start")[turns], self.trait("session")[turns]))]
        session = self.trait("session")[turns]
        is_joined = session[:-1] == session[1:]
        earlier, later = turns[:-1][is_joined], turns[1:][is_joined]
        self._traits.set(turns, previous=NO_ROW, next=NO_ROW)
        self._traits.set(earlier, next=later)
        self._traits.set(later, previous=earlier)
        numbers, sizes = np.unique(session, return_counts=True)
        self._session_sizes.update(zip(numbers.tolist(), sizes.tolist(), strict=True))

    def _list(self, cells: Cells) -> set[str]:
        """Note which of these are wordings or override others. Returns the memories that may have new wordings."""
        is_wording = column(cells, "repeats").astype(bool)
        wordings = cells[is_wording]
        for id, memory, own in zip(column(wordings, "id"), column(wordings, "repeats"), wordings.tolist(), strict=True):
            self._wordings[id], self._repeated[id] = tuple(own), memory
            self._wording_ids[memory].append(id)
        overriding = Records(cells[column(cells, "overrides").astype(bool) & ~is_wording], self._make)
        self._overriding |= {record.id: record for record in overriding}
        return set(column(wordings, "repeats"))

    def _unlist(self, ids: Collection[str]) -> set[str]:
        """Returns the memories whose wordings that may change."""
        memories = {self._repeated.get(id, id) for id in ids}
        for id in ids:
            self._overriding.pop(id, None)
            if self._wordings.pop(id, None):
                self._wording_ids[self._repeated.pop(id)].remove(id)
        return memories

    def _update_wordings(self, memories: set[str]) -> None:
        """A wording's row shows its memory in those words. The same words said again need no row."""
        memories = {id for id in memories if id in self.row_of and self._wording_ids.get(id)}
        ids = sorted((id for memory in memories for id in self._wording_ids[memory]), key=self.row_of.__getitem__)
        if not ids:
            return
        rows = np.array([self.row_of[id] for id in ids])
        own = np.array([self._wordings[id] for id in ids], object)
        shown = np.where(_OF_WORDING, own, np.array([self._own_cells(self._repeated[id]) for id in ids], object))
        self._cells.values[rows] = shown
        self._traits.set(rows, **_state_traits(shown))
        wording, is_hidden = self.trait("wording"), _times(own, "withdrawn_until") != NEVER
        seen = {(id, wording[self.row_of[id]]) for id in memories}
        for place, said in enumerate(zip(column(own, "repeats"), wording[rows], strict=True)):
            is_hidden[place] |= said in seen
            seen.add(said)
        self._traits.set(rows[is_hidden], end=_GONE, past_end=_GONE)


def _state_traits(cells: Cells) -> dict[str, NDArray[Any]]:
    """Who may see a memory is read from its own row, and never from what was derived from it."""
    start, valid_until, retired = (_times(cells, name) for name in ("created", "valid_until", "retired"))
    state, end = column(cells, "state"), np.minimum(valid_until, retired)
    is_hidden = (state == "quarantined") | (_times(cells, "withdrawn_until") != NEVER)
    has_held = (state == "superseded") & (retired != start)
    return {
        "start": start,
        "end": np.where(is_hidden, _GONE, end),
        "past_end": np.where(is_hidden, _GONE, np.where(has_held, valid_until, end)),
        "type": _places(cells, "type", TYPES),
        "source": _places(cells, "source", SOURCES),
        "sensitivity": _places(cells, "sensitivity", SENSITIVITIES),
        "conflicted": column(cells, "conflicts_with").astype(bool) | column(cells, "maybe_replaced_by").astype(bool),
        **{name: column(cells, name) for name in ("amended", "confirmed", "confidence")},
    }


def _times(cells: Cells, name: str) -> NDArray[np.int64]:
    return np.array([NEVER if micros is None else micros for micros in column(cells, name).tolist()], np.int64)


def _places(cells: Cells, name: str, choices: Sequence[str]) -> NDArray[np.int8]:
    return np.fromiter(map(choices.index, column(cells, name).tolist()), np.int8)


def _numbered(keys: Iterable[Hashable], numbers: dict[Hashable, int]) -> list[int]:
    return [numbers.setdefault(key, len(numbers)) for key in keys]
