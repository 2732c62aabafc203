"""Nearest vectors: exact for small owners, HNSW for large ones."""

import numpy as np

from memsys.core.arrays import GrowingArray
from memsys.core.records import Floats, Mask, Rows, Vectors
from memsys.engine.index.graph import Graph

_SEARCHES_BEFORE_GRAPH = 8


class VectorIndex:
    """Unit vectors by row. A long text has several windows, and is as similar as its best one."""

    def __init__(self, hnsw_from: int) -> None:
        self._hnsw_from = hnsw_from
        self._windows = GrowingArray(np.float32)
        self._row_of_window = GrowingArray(np.intp)
        self._first = GrowingArray(np.intp)
        self._count = GrowingArray(np.intp)
        self._searches = 0
        self.graph = Graph()

    def extend(self, windows: Vectors, counts: Rows) -> None:
        """Add rows, given the windows of one after another and how many each has."""
        self._row_of_window.extend(np.arange(len(self._first), len(self._first) + len(counts)).repeat(counts))
        self._first.extend(len(self._windows) + counts.cumsum() - counts)
        self._count.extend(counts)
        self._windows.extend(windows, int(counts.sum()))

    def vectors(self, rows: Rows) -> Vectors:
        """Each row's first window."""
        return self._windows.values.take(self._first.values[rows], axis=0)

    def similarity(self, query: Vectors, rows: Rows) -> Floats:
        cosines = (self.vectors(rows) @ query).astype(np.float64)
        for position in np.flatnonzero(self._count.values[rows] > 1):
            first, count = self._first.values[rows[position]], self._count.values[rows[position]]
            cosines[position] = (self._windows.values[first : first + count] @ query).max()
        return cosines

    def nearest(self, query: Vectors, allowed: Mask, count: int) -> Rows:
        """The `count` allowed rows nearest to the query, nearest first."""
        matrix = self._windows.values
        extra_windows = len(matrix) - len(self._first)
        allowed_windows = allowed.take(self._row_of_window.values) if extra_windows else allowed
        total = int(np.count_nonzero(allowed_windows))
        if not total:
            return np.empty(0, np.intp)
        if total >= self._hnsw_from and self._is_worth_a_graph():
            # Over-fetch and then filter: hnswlib's own filter calls back into Python for every node.
            windows = self.graph.nearest(matrix, query, 2 * count * len(matrix) // total)
            if len(rows := self._distinct_rows(windows[allowed_windows[windows]], count)) == count:
                return rows
        windows = np.flatnonzero(allowed_windows)
        # Gathering a few rows beats scanning them all, but copying most of them does not.
        cosines = (
            _cosines(matrix.take(windows, 0), query) if total * 4 < len(matrix) else _cosines(matrix, query)[windows]
        )
        return self._distinct_rows(windows[best(cosines, count + extra_windows)], count)

    def start_graph(self) -> None:
        if len(self._windows) >= self._hnsw_from:
            self._searches = _SEARCHES_BEFORE_GRAPH
            self.graph.catch_up(self._windows.values)

    def _is_worth_a_graph(self) -> bool:
        """A process that asks once or twice, as the command line does, is better off without."""
        self._searches += 1
        return self._searches > _SEARCHES_BEFORE_GRAPH

    def _distinct_rows(self, windows: Rows, count: int) -> Rows:
        return np.array(list(dict.fromkeys(self._row_of_window.values[windows].tolist()))[:count], np.intp)


def _cosines(matrix: Vectors, query: Vectors) -> Vectors:
    """Not `@`, whose threads go on spinning afterwards and slow the next model call."""
    return np.asarray(np.vecdot(matrix, query))


def best(scores: Floats | Vectors, count: int) -> Rows:
    """Positions of the highest scores, best first."""
    top = np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    return top[np.lexsort((top, -scores[top]))]
