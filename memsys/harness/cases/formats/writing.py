"""Write stories as a file that reads back the same, and whose texts a spreadsheet neither runs nor converts."""

import csv
import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from memsys.core.errors import InvalidInputError
from memsys.core.files import replacing
from memsys.harness.cases.formats.rows import marked, unmarked
from memsys.harness.cases.model import RAW_CHAT_COLUMN, Dataset, Step

Cells = dict[str, Any]
Notes = Mapping[tuple[str, str], str]
"""By case and id. They go in a column with no name, which readers skip; JSON Lines has none."""

_NOTES = ""
_FIRST = ("case", "op", "at", "user", "id", "text", "relevant", _NOTES, "allowed")
_ORDER = dict.fromkeys([*_FIRST, *Step.model_fields])
_EXCEL_CHARS, _EXCEL_ROWS = 32_767, 1_048_575
_WIDTHS = {"at": 26, "text": 70, _NOTES: 70}
# What XML cannot hold, and what only looks like Excel's escape for that.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def check_target(path: Path, *, force: bool) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InvalidInputError(f"{path}: the file to write must end in one of {', '.join(_WRITERS)}")
    if path.exists() and not force:
        raise InvalidInputError(f"{path} exists, and may hold your edits; name another file, or replace it by --force")


def write_cases(dataset: Dataset, path: Path, notes: Notes | None = None) -> None:
    """The file is its owner's alone, since cases may hold what people said."""
    rows = [
        _cells(step)
        | ({RAW_CHAT_COLUMN: True} if dataset.is_raw_chat else {})
        | ({_NOTES: notes[step.case, step.id]} if notes and (step.case, step.id) in notes else {})
        for story in dataset.stories
        for step in story.steps
    ]
    used = dict.fromkeys(column for row in rows for column in row)
    with replacing(path) as partial:
        _WRITERS[path.suffix.lower()](partial, [column for column in _ORDER | used if column in used], rows)


def _cells(step: Step) -> Cells:
    cells = step.model_dump(exclude_defaults=True, exclude={"extra"}) | step.extra
    return {column: value.isoformat() if isinstance(value, datetime) else value for column, value in cells.items()}


def _write_jsonl(path: Path, columns: Sequence[str], rows: Sequence[Cells]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for row in rows:
            named = {column: row[column] for column in columns if column in row and column != _NOTES}
            file.write(json.dumps(named, ensure_ascii=False) + "\n")


def _write_csv(path: Path, columns: Sequence[str], rows: Sequence[Cells]) -> None:
    # Without the byte order mark, Excel reads the file in a code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(marked, columns))
        for row in rows:
            cells = (_flat(row.get(column, "")) for column in columns)
            writer.writerow(marked(cell) if isinstance(cell, str) else cell for cell in cells)


def _write_xlsx(path: Path, columns: Sequence[str], rows: Sequence[Cells]) -> None:
    from openpyxl import Workbook  # type: ignore[import-untyped]
    from openpyxl.cell import WriteOnlyCell  # type: ignore[import-untyped]
    from openpyxl.styles import Alignment, NamedStyle  # type: ignore[import-untyped]
    from openpyxl.utils import get_column_letter  # type: ignore[import-untyped]

    grid = [list(map(_for_excel, columns)), *([_for_excel(row.get(column)) for column in columns] for row in rows)]
    _check_fits_excel(grid)
    book = Workbook(write_only=True)
    book.add_named_style(NamedStyle("text", number_format="@", alignment=Alignment(vertical="top", wrap_text=True)))
    sheet = book.create_sheet("cases")
    sheet.freeze_panes = "A2"
    for number, column in enumerate(columns, 1):
        dimension = sheet.column_dimensions[get_column_letter(number)]
        # What is typed into an empty cell stays text too.
        dimension.width, dimension.number_format = _WIDTHS.get(column, 14), "@"

    def text_cell(text: str) -> Any:
        cell = WriteOnlyCell(sheet, text)
        cell.data_type, cell.style = "s", "text"
        return cell

    for values in grid:
        sheet.append([text_cell(value) if isinstance(value, str) else value for value in values])
    book.save(path)


def _flat(value: Any) -> Any:
    """A list becomes `a|b`, or JSON where that would read back otherwise."""
    if not isinstance(value, tuple):
        return value
    is_plain = not re.search(r"\A\[|[|｜]", "".join(value))
    return "|".join(value) if is_plain else json.dumps(value, ensure_ascii=False)


def _for_excel(value: Any) -> Any:
    if not isinstance(text := _flat(value), str):
        return value
    # A cell's type makes it text, so only an apostrophe that readers would take off needs another.
    return _ESCAPED.sub(lambda char: f"_x{ord(char[0]):04X}_", text if unmarked(text) == text else marked(text))


def _check_fits_excel(grid: Sequence[Sequence[Any]]) -> None:
    """openpyxl would cut a long text short without a word."""
    fix = "write .csv or .jsonl instead"
    if len(grid) - 1 > _EXCEL_ROWS:
        raise InvalidInputError(f"{len(grid) - 1:,} rows are over Excel's limit of {_EXCEL_ROWS:,}; {fix}")
    for number, values in enumerate(grid, 1):
        for column, value in zip(grid[0], values, strict=True):
            if isinstance(value, str) and len(value.encode("utf-16-le")) // 2 > _EXCEL_CHARS:
                place = f"row {number} (case {values[0]!r}), column {column!r}"
                raise InvalidInputError(f"{place} is over Excel's limit of {_EXCEL_CHARS:,} characters; {fix}")


_WRITERS: dict[str, Callable[[Path, Sequence[str], Sequence[Cells]], None]] = {
    ".csv": _write_csv,
    ".xlsx": _write_xlsx,
    ".jsonl": _write_jsonl,
}
