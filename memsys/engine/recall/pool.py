"""Choose the candidates for a query, and hold the raw evidence from which their signals are computed."""

from collections.abc import Collection, Mapping
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memsys.core.records import Floats, Mask, Rows, Vectors
from memsys.engine.config import Config
from memsys.engine.fitted.association import association
from memsys.engine.index.owner import NO_ROW, OwnerIndex
from memsys.engine.index.vectors import best
from memsys.engine.recall.query import Query
from memsys.text.tokens import terms

# A session of this many turns counts fully as a conversation.
_FULL_CONVERSATION = 6


class Pool:
    """The nearest and the best-matching visible memories, the turns around them, and their rivals.

    The choice uses no fusion weight, so one pool serves any weights: tuning depends on that.
    """

    def __init__(self, index: OwnerIndex, visible: Mask, query: Query, config: Config, k: int) -> None:
        self.index, self.visible, self.query, self.config = index, visible, query, config
        self.named_speakers, speaker_terms = self._speakers_in_query()
        rarity = {term: weight for term, weight in query.rarity.items() if term not in speaker_terms}
        self.rarity = rarity or query.rarity
        self.matches = index.keywords.match(query.rarity, visible)
        self.all_bm25 = self._bm25()
        self.count = int(np.count_nonzero(visible))
        self.rows = self._choose(max(k, config.recall.candidates))
        self._neighbours: dict[int, Rows] = {}

    def trait(self, name: str) -> NDArray[Any]:
        return self.index.trait(name)[self.rows]

    @cached_property
    def dense(self) -> Floats:
        return self.index.vectors.similarity(self.query.vector, self.rows)

    @cached_property
    def association(self) -> Floats:
        if self._needs is None:
            return np.zeros(len(self.rows))
        direction, usual = self._needs
        return self.index.vectors.similarity(direction, self.rows) - usual

    @cached_property
    def bm25(self) -> Floats:
        return self.all_bm25[self.rows]

    @cached_property
    def has_turns(self) -> bool:
        """Whether any candidate is part of a session. If none is, the signals of conversations are spared."""
        return bool((self.trait("session") != NO_ROW).any())

    @cached_property
    def in_chat(self) -> Floats:
        """From 0 for a memory that stands alone to 1 for a turn deep in a conversation."""
        if not self.has_turns:
            return np.zeros(len(self.rows))
        return np.asarray(np.interp(self.index.session_sizes(self.trait("session")), (1, _FULL_CONVERSATION), (0, 1)))

    @cached_property
    def overlap(self) -> Floats:
        return self.coverage(self.rarity)

    @cached_property
    def amendments(self) -> Rows:
        """The visible memory that changed a part of each candidate, or `NO_ROW`."""
        rows = np.full(len(self.rows), NO_ROW)
        for position in np.flatnonzero(self.trait("amended")):
            row = self.index.row_of.get(self.index.records[self.rows[position]].maybe_replaced_by or "", NO_ROW)
            rows[position] = row if row != NO_ROW and self.visible[row] else NO_ROW
        return rows

    def coverage(self, weights: Mapping[str, float], reach: int = 0) -> Floats:
        """The weighted share of these terms in each candidate, or in the turns within `reach` of it."""
        if not weights:
            return np.zeros(len(self.rows))
        holds = self.holds(weights, self.rows)
        for step in (*range(-reach, 0), *range(1, reach + 1)):
            holds |= self.holds(weights, self.neighbours(step))
        return np.asarray(np.array(list(weights.values())) @ holds / (sum(weights.values()) or 1.0))

    def holds(self, terms: Collection[str], rows: Rows) -> Mask:
        """For each term, which of the rows have it."""
        holds = np.zeros((len(terms), len(rows)), np.bool_)
        for found, term in zip(holds, terms, strict=True):
            if len(having := self.matches[term].rows):
                found[:] = having.take(having.searchsorted(rows), mode="clip") == rows
        return holds

    def neighbours(self, step: int) -> Rows:
        """The visible turn `step` places away in each candidate's session, or `NO_ROW`."""
        if step not in self._neighbours:
            self._neighbours[step] = self._walk(self.rows, step)
        return self._neighbours[step]

    def days_from_query(self, rows: Rows | slice) -> NDArray[np.int32]:
        """Days between the dates in the query and when each memory was said or says that it happened."""
        day, first, last = (self.index.trait(name)[rows] for name in ("day", "event_first", "event_last"))
        gaps = [
            np.maximum(start - period.last.toordinal(), period.first.toordinal() - end)
            for period in self.query.periods
            for start, end in ((day, day), (first, last))
        ]
        return np.asarray(reduce(np.minimum, gaps).clip(0))

    def _walk(self, rows: Rows, step: int) -> Rows:
        links = self.index.trait("next" if step > 0 else "previous")
        for _ in range(abs(step)):
            rows = np.where(rows == NO_ROW, NO_ROW, links[rows])
        return np.where(self.visible[rows], rows, NO_ROW)

    @cached_property
    def _needs(self) -> tuple[Vectors, float] | None:
        """The direction of what the query calls for, and the average memory's reach along it."""
        fitted = association(self.config.fitted)
        if fitted.embedder != self.config.models.embedder.key:
            return None
        direction = fitted.direction(self.query.vector)
        return direction, float(direction @ fitted.average)

    def _bm25(self) -> Floats:
        """BM25 as a share of a full match, each term also weighted by its rarity in the language."""
        scores = self.index.keywords.scores(self.matches, self.rarity)
        return scores / (sum(rarity * self.matches[term].idf for term, rarity in self.rarity.items()) or 1.0)

    def _choose(self, count: int) -> Rows:
        if self.count <= count:
            return np.flatnonzero(self.visible)
        matching = np.flatnonzero(self.all_bm25 != 0)
        nearest = self.index.vectors.nearest
        wanted = self.query.vector + (self._needs[0] if self._needs else 0)
        lists = [nearest(wanted, self.visible, count), matching[best(self.all_bm25[matching], count)]]
        if self.query.periods:
            lists.append(nearest(self.query.vector, self.visible & (self.days_from_query(slice(None)) <= 3), count))
        leaders = np.concatenate([rows[: count // 4] for rows in lists])
        turns = leaders[self.index.trait("session")[leaders] != NO_ROW]
        rows = np.concatenate([*lists, *(self._walk(turns, step) for step in (-2, -1, 1, 2) if len(turns))])
        rows = rows[rows != NO_ROW]
        conflicted = self.index.at(rows[self.index.trait("conflicted")[rows]])
        linked = (id for one in conflicted for id in (*one.conflicts_with, one.maybe_replaced_by))
        rivals = [self.index.row_of[id] for id in linked if id in self.index.row_of]
        rows = np.union1d(rows, np.array(rivals, np.intp))
        return np.extract(self.visible[rows], rows)

    def _speakers_in_query(self) -> tuple[list[int], Collection[str]]:
        """A speaker's name points at what they said, not at the turns that address them by name."""
        numbers, found = [], set[str]()
        for name, number in self.index.speakers.items():
            parts = set(terms(name))
            named = parts and parts <= self.query.rarity.keys()
            if named and (self.visible & (self.index.trait("speaker") == number)).any():
                numbers.append(number)
                found |= parts
        return numbers, found
