"""Numpy arrays that can be appended to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


class GrowingArray:
    def __init__(self, dtype: DTypeLike) -> None:
        self._data: NDArray[Any] = np.empty(0, dtype)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    @property
    def values(self) -> NDArray[Any]:
        """A view: assigning into it changes the array."""
        return self._data[: self._size]

    @property
    def with_room(self) -> NDArray[Any]:
        """The values, and the room for more after them."""
        return self._data

    def extend(self, values: ArrayLike, count: int | None = None) -> None:
        """Add all, or the first `count`. The first call takes them over with no copy, and the rest as room."""
        more = np.asarray(values, self._data.dtype)
        size = self._size + len(more[:count])
        if not len(self._data):
            self._data = more
        else:
            if size > len(self._data):
                self._data = _enlarged(self.values, size)
            self._data[self._size : size] = more[:count]
        self._size = size


class Columns:
    """A table whose columns are each contiguous, so that a filter reads only those that it needs."""

    def __init__(self, dtypes: Mapping[str, DTypeLike]) -> None:
        self._columns = {name: np.zeros(0, dtype) for name, dtype in dtypes.items()}
        self._size = self._capacity = 0

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[name][: self._size]

    def extend(self, count: int) -> None:
        """Add rows of zeros."""
        self._size += count
        if self._size > self._capacity:
            self._columns = {name: _enlarged(old, self._size) for name, old in self._columns.items()}
            self._capacity = min(map(len, self._columns.values()))

    def set(self, rows: ArrayLike, **values: ArrayLike) -> None:
        for name, value in values.items():
            self._columns[name][np.asarray(rows)] = value


def _enlarged(old: NDArray[Any], size: int) -> NDArray[Any]:
    larger = np.zeros((max(size, len(old) * 3 // 2), *old.shape[1:]), old.dtype)
    larger[: len(old)] = old
    return larger
