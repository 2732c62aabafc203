"""An index's records, each of which is built only when something reads it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self, SupportsIndex

from memsys.core.records import Record, Rows
from memsys.engine.store.rows import Cells, column


class Records:
    def __init__(self, cells: Cells, make: Callable[[Sequence[Any]], Record]) -> None:
        self._cells, self._make = cells, make

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, row: SupportsIndex) -> Record:
        return self._make(tuple(self._cells[row].tolist()))

    def __iter__(self) -> Iterator[Record]:
        return map(self._make, map(tuple, self._cells.tolist()))

    @cached_property
    def ids(self) -> list[str]:
        return list(column(self._cells, "id"))

    def take(self, rows: Rows) -> Self:
        """A copy of some, which later changes to the index do not reach."""
        return type(self)(self._cells.take(rows, axis=0), self._make)
