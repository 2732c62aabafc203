"""A numpy array that can be appended to."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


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

    def append(self, value: Any) -> None:
        if self._size == len(self._data):
            larger = np.empty((max(8, self._size * 3 // 2), *np.shape(value)), self._data.dtype)
            if self._size:
                larger[: self._size] = self._data
            self._data = larger
        self._data[self._size] = value
        self._size += 1
