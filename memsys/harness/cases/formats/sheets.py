"""Read an xlsx workbook as its author saw it: `007`, `50%` and merged cells included."""

import re
import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict
from contextlib import closing
from datetime import datetime, time
from pathlib import Path
from typing import Any

from openpyxl import load_workbook  # type: ignore[import-untyped]
from openpyxl.cell.read_only import ReadOnlyCell  # type: ignore[import-untyped]
from openpyxl.utils.escape import unescape  # type: ignore[import-untyped]
from openpyxl.worksheet._reader import WorkSheetParser  # type: ignore[import-untyped]

from memsys.core.errors import InvalidInputError
from memsys.core.progress import warn
from memsys.harness.cases.formats.rows import Header, Row, under_header

# A number format that pads with zeros or adds fixed text, such as 000, 000\-000 or "U"000.
_LITERAL = r'"[^"]*"|\\.|[- ]'
_PADDED = re.compile(rf"(?:{_LITERAL})*0(?:0|{_LITERAL})*")


def sheet_rows(path: Path, header: Header) -> list[Row]:
    """Every sheet that has the header is read, so notes may sit on others."""
    with (
        warnings.catch_warnings(action="ignore"),  # of styles and extensions that openpyxl does not keep
        closing(load_workbook(path, read_only=True)) as book,
    ):
        sheets = [(f"{path}, sheet {sheet.title!r}", sheet, _rows(sheet)) for sheet in book.worksheets]
        grids = [_grid(rows, header) for _, _, rows in sheets]
        if not any(grids):
            return list(under_header(str(path), [], header))
        found: list[Row] = []
        for (origin, sheet, rows), grid in zip(sheets, grids, strict=True):
            if grid:
                _check_computed(sheet, origin)
                found += under_header(origin, grid, header)
            elif rows:
                warn(f"{origin} is left out: it has no header with {header.needs}")
    return found


def _parsed(sheet: Any, *, computed: bool) -> tuple[list[Any], list[Any]]:
    """The cells that the file holds, and its merged ranges. openpyxl's own sheets create every cell of a range."""
    book = sheet.parent
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source, sheet._shared_strings, computed, book.epoch, book._date_formats, book._timedelta_formats
        )
        cells = [ReadOnlyCell(sheet, **cell) for _, row in parser.parse() for cell in row]
    return cells, list(parser.merged_cells.mergeCell) if parser.merged_cells else []


def _rows(sheet: Any) -> dict[int, dict[int, Any]]:
    cells, ranges = _parsed(sheet, computed=True)
    rows: dict[int, dict[int, Any]] = defaultdict(dict)
    for cell in cells:
        if cell.value is not None:
            rows[cell.row][cell.column] = _shown(cell.value, cell.number_format)
    numbers = sorted(rows)
    for merged in ranges:
        shown = rows.get(merged.min_row, {}).get(merged.min_col)
        covered = range(merged.min_col, merged.max_col + 1)
        for number in numbers[bisect_left(numbers, merged.min_row) : bisect_right(numbers, merged.max_row)]:
            # A value may lie hidden under a merged cell.
            row = {column: value for column, value in rows[number].items() if column not in covered}
            if shown is not None and (row or number == merged.min_row):
                row[merged.min_col] = shown
            rows[number] = row
    return rows


def _grid(rows: dict[int, dict[int, Any]], header: Header) -> list[tuple[int, list[Any]]]:
    """Only the columns that a header names; empty if there is no header."""
    columns = sorted({column for row in rows.values() if header.matches(row.values()) for column in row})
    return [(number, [row.get(column, "") for column in columns]) for number, row in sorted(rows.items()) if columns]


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


def _check_computed(sheet: Any, origin: str) -> None:
    """A formula that a script wrote has no value yet, and would pass for an empty cell."""
    values, formulas = (_parsed(sheet, computed=computed)[0] for computed in (True, False))
    for result, cell in zip(values, formulas, strict=True):
        if cell.data_type == "f" and result.value is None and result.data_type == "n":
            raise InvalidInputError(
                f"{origin}, cell {cell.coordinate}: a formula with no saved value. "
                "Open and save the file in a spreadsheet, or store the cell as text."
            )
