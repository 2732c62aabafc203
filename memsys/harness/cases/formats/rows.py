"""Numbered rows, and how a grid of cells under a header becomes them."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from memsys.core.errors import InvalidInputError

# A formula, or what a spreadsheet would take for a number, a date or a truth value.
_NOT_PLAIN = re.compile(
    r"(?is)'*(?:[-=+@＝＋－＠].*|true|false|verdadeiro|falso"
    r"|(?=.{1,40}\Z)(?=.*\d)(?:[\W\d_e年月日]|[ap]m|(?:jan|fe[bv]|ma[ryi]|a[pb]r|ju[nl]|aug|ago|se[pt]|o[cu]t|nov|de[cz])[a-zç]*+)+)"
)


@dataclass(frozen=True)
class Header:
    """The columns by which a table's header is known."""

    needs: str
    is_met: Callable[[set[str]], bool]
    repeats: bool = True
    """Whether a later row with such cells is a header too. If not, only a copy of the first is."""

    def matches(self, cells: Iterable[Any]) -> bool:
        return self.is_met({_column(cell) for cell in cells if isinstance(cell, str)})


CASE_HEADER = Header("'case' and 'op'", {"case", "op"}.issubset)


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    """The file and the row, as an editor or a spreadsheet numbers it."""
    cells: dict[str, Any]

    def error(self, column: str, problem: str) -> InvalidInputError:
        return InvalidInputError(f"{self.place}, column {column!r}: {problem}")


def under_header(origin: str, grid: Iterable[tuple[int, Sequence[Any]]], wanted: Header) -> Iterator[Row]:
    """Whatever stands above the header, such as a title or Excel's `sep=;`, is skipped."""
    header: Sequence[Any] | None = None
    for number, cells in grid:
        if wanted.matches(cells) and (header is None or wanted.repeats or cells == header):
            header = cells
        elif header is not None:
            place = f"{origin}, row {number}"
            if not all(map(_is_empty, cells[len(header) :])):
                raise InvalidInputError(f"{place}: more cells than the header has; is a separator unquoted?")
            yield row_of(place, zip(header, map(unmarked, cells), strict=False))
    if header is None:
        raise InvalidInputError(f"{origin}: no header row with the columns {wanted.needs}")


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


def marked(text: str) -> str:
    """With the apostrophe that makes a spreadsheet keep it as text, if it needs one."""
    return f"'{text}" if _NOT_PLAIN.fullmatch(text) else text


def unmarked(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _NOT_PLAIN.fullmatch(cell[1:]) else cell


def _column(name: Any) -> str:
    column = unicodedata.normalize("NFKC", str(name)).replace("\ufeff", "").strip().lower()
    return "must_not" if column in ("must not", "must-not") else column


def _is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))
