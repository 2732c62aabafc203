"""Numpy arrays that can be appended to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class GrowingArray:
    def __init__(self, dtype: DTypeLike) -> None:
        self._data: NDArray[Any] = np.empty(0, dtype)
        self._size = self._reserved = 0

    def __len__(self) -> int:
        return self._size

    @property
    def values(self) -> NDArray[Any]:
        """A view: assigning into it changes the array."""
        return self._data[: self._size]

    def reserve(self, more: int) -> None:
        self._reserved = self._size + more

    def append(self, value: Any) -> None:
        if self._size == len(self._data):
            larger = np.empty((max(8, self._size * 3 // 2, self._reserved), *np.shape(value)), self._data.dtype)
            if self._size:
                larger[: self._size] = self._data
            self._data = larger
        self._data[self._size] = value
        self._size += 1


class Columns:
    """A table whose columns are each contiguous, so that a filter reads only those that it needs."""

    def __init__(self, dtypes: Mapping[str, DTypeLike]) -> None:
        self._columns = {name: np.zeros(0, dtype) for name, dtype in dtypes.items()}
        self._size = self._capacity = 0

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[name][: self._size]

    def append(self, **values: float) -> None:
        """The columns that are not named hold 0."""
        if self._size == self._capacity:
            more = max(32, self._size // 2)
            self._columns = {name: np.append(old, np.zeros(more, old.dtype)) for name, old in self._columns.items()}
            self._capacity += more
        self.set(self._size, **values)
        self._size += 1

    def set(self, row: int, **values: float) -> None:
        for name, value in values.items():
            self._columns[name][row] = value
