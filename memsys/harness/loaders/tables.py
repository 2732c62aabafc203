"""Read a case file, as people save it, into numbered rows."""

import csv
import io
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from memsys.engine.errors import InvalidInputError
from memsys.engine.text.download import disable_telemetry

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
_KEY_COLUMNS = {"case", "op"}
_DELIMITERS = ",;\t|"


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    """The file and the row, as an editor or a spreadsheet numbers it."""
    cells: dict[str, Any]

    def error(self, column: str, problem: str) -> InvalidInputError:
        return InvalidInputError(f"{self.place}, column {column!r}: {problem}")


def read_rows(path: Path) -> list[Row]:
    """Read a file, or a folder that `datasets` can load. Empty cells and empty rows are left out."""
    suffix = path.suffix.lower()
    if not path.is_dir() and suffix not in SUFFIXES:
        raise InvalidInputError(f"{path}: a case file must end in one of {', '.join(SUFFIXES)}")
    try:
        if path.is_dir() or suffix == ".parquet":
            rows = _arrow_rows(path)
        elif suffix == ".xlsx":
            rows = _sheet_rows(path)
        elif suffix in (".csv", ".tsv"):
            rows = _delimited_rows(path)
        else:
            rows = _json_rows(path)
        return [row for row in rows if row.cells]
    except InvalidInputError:
        raise
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror or error}") from error
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InvalidInputError(f"{path}: not readable as {suffix or 'a dataset'} ({type(error).__name__})") from error


def _json_rows(path: Path) -> Iterator[Row]:
    """JSON Lines or one array. Parsed here because pandas names no line for a fault, and guesses types."""
    text = _decode(path)
    is_array = text.lstrip().startswith("[")
    for line, part in enumerate([text] if is_array else re.split(r"\r\n|\r|\n", text), 1):
        try:
            value = json.loads(part, object_pairs_hook=tuple) if part.strip() else ()
        except json.JSONDecodeError as error:
            place = f"{path}, row {line + error.lineno - 1}"
            raise InvalidInputError(f"{place}: not valid JSON: {error.msg} at character {error.colno}") from None
        for number, pairs in enumerate(value, 1) if is_array else [(line, value)]:
            if not isinstance(pairs, tuple):
                raise InvalidInputError(f"{path}, row {number}: each row must be a JSON object")
            yield _row(f"{path}, row {number}", pairs)


def _delimited_rows(path: Path) -> Iterator[Row]:
    text = _decode(path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for delimiter in _DELIMITERS:
        heads = csv.reader(text[:20_000].splitlines()[:50], delimiter=delimiter, skipinitialspace=True)
        if any(map(_is_header, heads)):
            break
    grid: list[list[str]] = []
    try:
        # Strict, or a quote that is never closed would swallow the rows after it.
        grid.extend(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InvalidInputError(f"{path}, row {len(grid) + 1}: {error}; is a quote unclosed or not doubled?") from None
    return _under_header(str(path), grid)


def _sheet_rows(path: Path) -> Iterator[Row]:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    grids = {name: sheet.to_numpy().tolist() for name, sheet in sheets.items()}
    with_cases = [name for name, grid in grids.items() if any(map(_is_header, grid))]
    for name in with_cases or list(grids)[:1]:
        yield from _under_header(f"{path}, sheet {name!r}", grids[name])


def _arrow_rows(path: Path) -> Iterator[Row]:
    disable_telemetry()
    import datasets

    datasets.disable_progress_bars()
    # A scratch cache: cases hold secrets, and the usual one would keep a copy of them.
    with tempfile.TemporaryDirectory() as scratch:
        options = {"cache_dir": scratch, "keep_in_memory": True}
        if not path.is_dir():
            loaded = datasets.Dataset.from_parquet(str(path), **options)
        elif (path / "state.json").exists() or (path / "dataset_dict.json").exists():
            loaded = datasets.load_from_disk(str(path), keep_in_memory=True)
        else:
            loaded = datasets.load_dataset(str(path.resolve()), **options)
    parts = loaded if isinstance(loaded, dict) else {"": loaded}
    for name, part in parts.items():
        for number, cells in enumerate(part.to_list(), 1):
            if len(parts) > 1:
                cells["split"] = cells.get("split") or {"validation": "dev"}.get(name, name)
            yield _row(f"{path}{name and f', split {name}'}, row {number}", cells.items())


def _under_header(origin: str, grid: Iterable[Sequence[Any]]) -> Iterator[Row]:
    """Whatever stands above the header, such as a title, is skipped."""
    header: Sequence[Any] | None = None
    for number, cells in enumerate(grid, 1):
        if _is_header(cells):
            header = cells
        elif header is not None:
            place = f"{origin}, row {number}"
            if not all(map(_is_empty, cells[len(header) :])):
                raise InvalidInputError(f"{place}: more cells than the header has; is a separator unquoted?")
            yield _row(place, zip(header, cells, strict=False))
    if header is None:
        raise InvalidInputError(f"{origin}: no header row with the columns 'case' and 'op'")


def _row(place: str, pairs: Iterable[tuple[Any, Any]]) -> Row:
    row = Row(place, {})
    for name, value in pairs:
        column = _column(name)
        # A column with no name is the index that pandas saves by default.
        if not _is_empty(value) and column and not re.fullmatch(r"unnamed: \d+|__index_level_0__", column):
            if column in row.cells:
                raise row.error(column, "it is given twice")
            row.cells[column] = value
    return row


def _column(name: Any) -> str:
    return str(name).replace("\ufeff", "").strip().lower()


def _is_header(cells: Sequence[Any]) -> bool:
    return set(map(_column, cells)) >= _KEY_COLUMNS


def _is_empty(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else not isinstance(value, list | tuple) and pd.isna(value)


def _decode(path: Path) -> str:
    raw = path.read_bytes()
    if raw[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return raw.decode("utf-16")
    if b"\0" in raw[:2]:
        return raw.decode("utf-16-le" if raw[0] else "utf-16-be")
    try:
        return raw.decode("utf-8-sig").rstrip("\x1a")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"{path}, row {line}: not UTF-8. Save the file as UTF-8 or as xlsx.") from None
