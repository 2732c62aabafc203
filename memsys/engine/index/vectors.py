"""Nearest vectors: exact for small owners, HNSW for large ones."""

from typing import Any

import numpy as np

from memsys.engine.index.growing import GrowingArray
from memsys.engine.records import Floats, Mask, Rows, Vectors

_HNSW_BUILD = {"M": 24, "ef_construction": 160, "random_seed": 0}
_HNSW_EF = 256


class VectorIndex:
    """Unit vectors by row. A long text has several windows, and is as similar as its best one."""

    def __init__(self, hnsw_from: int) -> None:
        self._hnsw_from = hnsw_from
        self._windows = GrowingArray(np.float32)
        self._row_of_window = GrowingArray(np.intp)
        self._first = GrowingArray(np.intp)
        self._count = GrowingArray(np.intp)
        self._graph: Any = None

    def add(self, windows: Vectors) -> None:
        row = len(self._first)
        self._first.append(len(self._windows))
        self._count.append(len(windows))
        for window in windows:
            self._windows.append(window)
            self._row_of_window.append(row)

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
        allowed_windows = allowed[self._row_of_window.values]
        total = int(np.count_nonzero(allowed_windows))
        if not total:
            return np.empty(0, np.intp)
        if total >= self._hnsw_from:
            rows = self._distinct_rows(self._approximate(query, allowed_windows, total, count), count)
            if len(rows) == count:
                return rows
        windows = np.flatnonzero(allowed_windows)
        matrix = self._windows.values
        # Gathering a few rows beats scanning them all, but copying most of them does not.
        cosines = matrix[windows] @ query if total * 4 < len(matrix) else (matrix @ query)[windows]
        enough = count + len(matrix) - len(self._first)
        return self._distinct_rows(windows[best(cosines, enough)], count)

    def _approximate(self, query: Vectors, allowed: Mask, total: int, count: int) -> Rows:
        """Over-fetch and then filter: hnswlib's own filter calls back into Python for every node."""
        import hnswlib

        matrix = self._windows.values
        if self._graph is None:
            self._graph = hnswlib.Index("ip", matrix.shape[1])
            self._graph.init_index(len(matrix), **_HNSW_BUILD)
            self._graph.set_ef(_HNSW_EF)
        if (known := self._graph.get_current_count()) < len(matrix):
            if self._graph.get_max_elements() < len(matrix):
                self._graph.resize_index(len(matrix) * 5 // 4)
            self._graph.add_items(matrix[known:], np.arange(known, len(matrix)))
        try:
            found, _ = self._graph.knn_query(query, k=min(len(matrix), 2 * count * len(matrix) // total))
        except RuntimeError:  # fewer nodes are reachable than were asked for
            return np.empty(0, np.intp)
        windows: Rows = found[0].astype(np.intp)
        return windows[allowed[windows]]

    def _distinct_rows(self, windows: Rows, count: int) -> Rows:
        return np.array(list(dict.fromkeys(self._row_of_window.values[windows].tolist()))[:count], np.intp)


def best(scores: Floats | Vectors, count: int) -> Rows:
    """Positions of the highest scores, best first."""
    top = np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    return top[np.lexsort((top, -scores[top]))]
