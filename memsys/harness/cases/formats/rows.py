"""Numbered rows, and how a grid of cells under a header becomes them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from memsys.core.errors import InvalidInputError

_KEY_COLUMNS = {"case", "op"}


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    """The file and the row, as an editor or a spreadsheet numbers it."""
    cells: dict[str, Any]

    def error(self, column: str, problem: str) -> InvalidInputError:
        return InvalidInputError(f"{self.place}, column {column!r}: {problem}")


def under_header(origin: str, grid: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[Row]:
    """Whatever stands above the header, such as a title or Excel's `sep=;`, is skipped."""
    header: Sequence[Any] | None = None
    for number, cells in grid:
        if is_header(cells):
            header = cells
        elif header is not None:
            place = f"{origin}, row {number}"
            if not all(map(_is_empty, cells[len(header) :])):
                raise InvalidInputError(f"{place}: more cells than the header has; is a separator unquoted?")
            yield row_of(place, zip(header, cells, strict=False))
    if header is None:
        raise InvalidInputError(f"{origin}: no header row with the columns 'case' and 'op'")


def row_of(place: str, pairs: Iterable[tuple[Any, Any]]) -> Row:
    row = Row(place, {})
    for name, value in pairs:
        column = _column(name)
        # A column with no name holds notes in the margin, or the index that pandas saves by default.
        if not _is_empty(value) and column and not re.fullmatch(r"unnamed: \d+|__index_level_0__", column):
            if column in row.cells:
                raise row.error(column, "it is given twice")
            row.cells[column] = value
    return row


def is_header(cells: Sequence[Any]) -> bool:
    return {_column(cell) for cell in cells if isinstance(cell, str)} >= _KEY_COLUMNS


def _column(name: Any) -> str:
    column = unicodedata.normalize("NFKC", str(name)).replace("\ufeff", "").strip().lower()
    return "must_not" if column in ("must not", "must-not") else column


def _is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))
