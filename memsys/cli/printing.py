"""Tables and notices for the terminal."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence

from memsys.engine.errors import MemsysError


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def printable(value: object) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", lambda char: ascii(char[0])[1:-1], str(value))


def print_json(value: object) -> None:
    is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    print(json.dumps(value, ensure_ascii=not is_unicode, indent=1, default=str))


def say(value: object, words: str, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        print(words)


def print_tracking(log: Callable[[], str]) -> None:
    """A run whose files are written has not failed just because MLflow is down."""
    try:
        print(f"MLflow run: {log()}")
    except MemsysError as error:
        print(f"memsys: warning: {error}", file=sys.stderr)
