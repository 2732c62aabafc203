"""Read a case file, as people save it, into numbered rows."""

import csv
import io
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from memsys.core.errors import InvalidInputError
from memsys.core.progress import warn
from memsys.harness.cases.formats.decoding import read_text
from memsys.harness.cases.formats.rows import CASE_HEADER, Header, Row, row_of, under_header
from memsys.models.download import disable_telemetry

HUB = "hf://datasets/"
JSON_SUFFIXES, _DELIMITED, _SHEETS = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm")
SUFFIXES = (*JSON_SUFFIXES, *_DELIMITED, *_SHEETS, ".parquet")
_DELIMITERS = ",;\t|"


def read_rows(path: Path, header: Header = CASE_HEADER) -> list[Row]:
    """Read a file, or a folder that `datasets` can load. Empty cells and empty rows are left out."""
    suffix = path.suffix.lower()
    if not path.is_dir() and suffix not in SUFFIXES:
        raise InvalidInputError(f"{path}: a case file must end in one of {', '.join(SUFFIXES)}")
    rows: Iterable[Row]
    try:
        if path.is_dir():
            rows = _folder_rows(path)
        elif suffix == ".parquet":
            rows = _parquet_rows(path)
        elif suffix in _SHEETS:
            from memsys.harness.cases.formats.sheets import sheet_rows

            rows = sheet_rows(path, header)
        elif suffix in _DELIMITED:
            rows = _delimited_rows(path, header)
        else:
            rows = _json_rows(path)
        return [row for row in rows if row.cells]
    except InvalidInputError:
        raise
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror or error}") from error
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InvalidInputError(f"{path}: not readable as {suffix or 'a dataset'} ({type(error).__name__})") from error


def hub_rows(address: str) -> list[Row]:
    """Read `hf://datasets/OWNER/NAME`, at `@REVISION` if that follows. No copy is kept."""
    if not (named := re.fullmatch(rf"{HUB}([\w.-]+/[\w.-]+)(?:@(\S+?))?/?", address)):
        raise InvalidInputError(f"{address!r} is not of the form {HUB}OWNER/NAME or {HUB}OWNER/NAME@REVISION")
    disable_telemetry()
    from huggingface_hub import snapshot_download

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve() / "cases"
        try:
            snapshot_download(named[1], repo_type="dataset", revision=named[2], local_dir=folder)
        except Exception as error:
            raise InvalidInputError(f"cannot download {address} ({type(error).__name__})") from error
        try:
            return [Row(row.place.replace(str(folder), address), row.cells) for row in read_rows(folder)]
        except InvalidInputError as error:
            raise InvalidInputError(str(error).replace(str(folder), address)) from None


def json_values(path: Path, objects: Callable[[Any], Any] = dict) -> Iterator[tuple[int, Any]]:
    """The value on each line, or the one that fills the file. pandas names no line for a fault, and guesses types."""
    text = _unfenced(read_text(path))
    for line, part in enumerate([text] if _is_one_value(text) else re.split(r"\r\n|\r|\n", text), 1):
        try:
            if part.strip():
                yield line, json.loads(part, object_pairs_hook=objects)
        except json.JSONDecodeError as error:
            place = f"{path}, row {line + error.lineno - 1}"
            raise InvalidInputError(f"{place}: not valid JSON: {error.msg} at character {error.colno}") from None
        except RecursionError:
            raise InvalidInputError(f"{path}, row {line}: brackets are nested too deeply") from None


def _is_one_value(text: str) -> bool:
    """Whether its first line opens an array, or an indented object, that goes on in the next."""
    first = re.split(r"[\r\n]", text.lstrip(), maxsplit=1)[0].rstrip()
    if not first.startswith("["):
        return first == "{"
    with suppress(ValueError, RecursionError):
        json.loads(first)
        return False
    return True


def _json_rows(path: Path) -> Iterator[Row]:
    for line, value in json_values(path, tuple):
        for number, pairs in enumerate(value, 1) if isinstance(value, list) else [(line, value)]:
            if not isinstance(pairs, tuple):
                raise InvalidInputError(f"{path}, row {number}: each row must be a JSON object")
            yield row_of(f"{path}, row {number}", pairs)


def _delimited_rows(path: Path, header: Header) -> Iterator[Row]:
    text = _unfenced(read_text(path))
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for delimiter in _DELIMITERS:
        heads = csv.reader(text[:20_000].splitlines()[:50], delimiter=delimiter, skipinitialspace=True)
        if any(map(header.matches, heads)):
            break
    else:
        return under_header(str(path), [], header)
    grid: list[list[str]] = []
    try:
        # Strict, or a quote that is never closed would swallow the rows after it.
        grid.extend(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InvalidInputError(f"{path}, row {len(grid) + 1}: {error}; is a quote unclosed or not doubled?") from None
    return under_header(str(path), enumerate(grid, 1), header)


def _unfenced(text: str) -> str:
    """Less the code fence of text copied from a chat. Its lines stay, so that rows keep their numbers."""
    fenced = re.fullmatch(r"(\s*)```\w*(.*)```\s*", text, re.DOTALL)
    return fenced[1] + fenced[2] if fenced else text


def _parquet_rows(path: Path) -> Iterator[Row]:
    # A scratch cache: cases hold secrets, and the usual one would keep a copy of them.
    with tempfile.TemporaryDirectory() as scratch:
        table = _datasets().Dataset.from_parquet(str(path), cache_dir=scratch, keep_in_memory=True)
    return _arrow_rows(str(path), table)


def _folder_rows(path: Path) -> Iterator[Row]:
    """`datasets` says which files form which split. It does not read them, as it would turn 007 into 7."""
    parts: dict[str, list[Row]] = {}
    if (path / "state.json").exists() or (path / "dataset_dict.json").exists():
        saved = _datasets().load_from_disk(str(path), keep_in_memory=True)
        for name, table in (saved if isinstance(saved, dict) else {"": saved}).items():
            parts[name] = list(_arrow_rows(f"{path}{name and f', split {name}'}", table))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            splits = _datasets().load_dataset_builder(str(path.resolve()), cache_dir=scratch).config.data_files
        parts = {str(name): [row for file in files for row in read_rows(Path(file))] for name, files in splits.items()}
        read = {Path(file).resolve() for files in splits.values() for file in files}
        for file in sorted(path.iterdir()):
            if file.suffix.lower() in SUFFIXES and not file.name.startswith(".") and file.resolve() not in read:
                warn(f"{file} is left out: its name puts it in no split")
    for name, rows in parts.items():
        for row in rows:
            if len(parts) > 1 and row.cells:
                row.cells.setdefault("split", {"validation": "dev"}.get(name, name))
            yield row


def _arrow_rows(origin: str, table: Any) -> Iterator[Row]:
    for number, cells in enumerate(table.to_list(), 1):
        yield row_of(f"{origin}, row {number}", cells.items())


def _datasets() -> Any:
    disable_telemetry()
    import datasets

    datasets.disable_progress_bars()
    return datasets
