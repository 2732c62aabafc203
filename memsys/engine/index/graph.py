"""An HNSW graph over a growing matrix. It is built in the background, since that takes minutes for a large one."""

import atexit
import os
import threading
from typing import Any
from weakref import WeakSet

import numpy as np

from memsys.core.records import Rows, Vectors

_BUILD = {"M": 24, "ef_construction": 160, "random_seed": 0}
_EF = 512
_ROWS_PER_STEP = 32
_building: WeakSet["Graph"] = WeakSet()


class Graph:
    """Searches and insertions never overlap: until it has caught up, `nearest` has no answer."""

    def __init__(self) -> None:
        self._index: Any = None
        self._builder: threading.Thread | None = None
        self._stop = threading.Event()

    def nearest(self, matrix: Vectors, query: Vectors, count: int) -> Rows:
        """Up to `count` rows of the matrix, nearest first; none if the graph cannot say."""
        if not self.catch_up(matrix):
            return np.empty(0, np.intp)
        try:
            found: Rows = self._index.knn_query(query, k=min(count, len(matrix)), num_threads=1)[0][0].astype(np.intp)
        except RuntimeError:  # fewer nodes are reachable than were asked for
            return np.empty(0, np.intp)
        return found

    def catch_up(self, matrix: Vectors) -> bool:
        """Take in the matrix's new rows, at once if they are few. Returns whether the graph now has them all."""
        if self._stop.is_set() or (self._builder and self._builder.is_alive()):
            return False
        if self._index is None:
            import hnswlib

            self._index = hnswlib.Index("ip", matrix.shape[1])
            self._index.init_index(len(matrix) + _ROWS_PER_STEP, **_BUILD)
            self._index.set_ef(_EF)
        if len(matrix) - self._index.get_current_count() <= _ROWS_PER_STEP:
            self._insert(matrix)
            return not self._stop.is_set()
        builder = threading.Thread(target=self._insert, args=[matrix], name="memsys-graph", daemon=True)
        _building.add(self)
        builder.start()
        self._builder = builder
        return False

    def wait(self) -> None:
        if self._builder:
            self._builder.join()

    def abandon(self) -> None:
        self._stop.set()

    def start_afresh(self) -> None:
        self._index, self._builder = None, None

    def _insert(self, matrix: Vectors) -> None:
        """With one thread, which leaves the other cores to the callers, and gives the same graph each time."""
        if self._index.get_max_elements() < len(matrix):
            self._index.resize_index(len(matrix) * 5 // 4)
        while (known := self._index.get_current_count()) < len(matrix) and not self._stop.is_set():
            step = matrix[known : known + _ROWS_PER_STEP]
            self._index.add_items(step, np.arange(known, known + len(step)), num_threads=1)
        _building.discard(self)


@atexit.register
def _stop_building() -> None:
    """A thread that is still inside hnswlib when Python shuts down would abort the process."""
    for graph in list(_building):
        graph.abandon()
        graph.wait()


def _drop_half_built() -> None:
    """A fork has none of its parent's threads, and a half-built graph's locks are held by one."""
    for graph in list(_building):
        graph.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_half_built)
