"""Read an xlsx workbook as its author saw it: `007`, `50%` and merged cells included."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any

from openpyxl import load_workbook  # type: ignore[import-untyped]
from openpyxl.utils.escape import unescape  # type: ignore[import-untyped]

from memsys.engine.errors import InvalidInputError
from memsys.harness.loaders.rows import Row, is_header, under_header

# A number format that pads with zeros or adds fixed text, such as 000, 000\-000 or "U"000.
_LITERAL = r'"[^"]*"|\\.|[- ]'
_PADDED = re.compile(rf"(?:{_LITERAL})*0(?:0|{_LITERAL})*")


def sheet_rows(path: Path) -> Iterator[Row]:
    """Every sheet that has the header is read, so notes may sit on others."""
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that openpyxl does not keep
        values, formulas = (load_workbook(path, data_only=computed).worksheets for computed in (True, False))
    grids = [_grid(sheet) for sheet in values]
    with_cases = [n for n, grid in enumerate(grids) if any(is_header(cells) for _, cells in grid)]
    for n in with_cases or [0]:
        origin = f"{path}, sheet {values[n].title!r}"
        _check_computed(values[n], formulas[n], origin)
        yield from under_header(origin, grids[n])


def _cells(sheet: Any) -> list[Any]:
    """Those that the file holds. `iter_rows` would create millions more if a far cell was ever styled."""
    return list(sheet._cells.values())


def _grid(sheet: Any) -> list[tuple[int, list[Any]]]:
    rows: dict[int, dict[int, Any]] = defaultdict(dict)
    for cell in _cells(sheet):
        if cell.value is not None:
            rows[cell.row][cell.column] = _shown(cell.value, cell.number_format)
    for merged in sheet.merged_cells.ranges:
        for number in range(merged.min_row + 1, merged.max_row + 1):
            if rows.get(number):
                rows[number][merged.min_col] = rows[merged.min_row].get(merged.min_col, "")
    columns = sorted({column for row in rows.values() for column in row})
    return [(number, [row.get(column, "") for column in columns]) for number, row in sorted(rows.items())]


def _shown(value: Any, number_format: str) -> Any:
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, datetime) and value.time() == time.min:
        return value.date()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if number_format.endswith("0%"):
        return f"{value * 100:.12g}%"
    if number_format != "0" and _PADDED.fullmatch(number_format) and value >= 0 and value == int(value):
        return _padded(int(value), re.findall(rf"{_LITERAL}|0", number_format))
    return value


def _padded(number: int, parts: list[str]) -> str:
    """The first placeholder takes any digits that the others have no room for."""
    places = parts.count("0")
    digits = str(number).zfill(places)
    spare = len(digits) - places + 1
    fillers = iter([digits[:spare], *digits[spare:]])
    return "".join(next(fillers) if part == "0" else part.strip('"').removeprefix("\\") for part in parts)


def _check_computed(values: Any, formulas: Any, origin: str) -> None:
    """A formula that a script wrote has no value yet, and would pass for an empty cell."""
    for cell in _cells(formulas):
        if cell.data_type == "f" and (result := values[cell.coordinate]).value is None and result.data_type == "n":
            raise InvalidInputError(
                f"{origin}, cell {cell.coordinate}: a formula with no saved value. "
                "Open and save the file in a spreadsheet, or store the cell as text."
            )
