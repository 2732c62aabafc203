"""Tables and notices for the terminal."""

import sys
from collections.abc import Callable, Iterable, Sequence

from memsys.engine.errors import MemsysError


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_tracking(log: Callable[[], str]) -> None:
    """A run whose files are written has not failed just because MLflow is down."""
    try:
        print(f"MLflow run: {log()}")
    except MemsysError as error:
        print(f"memsys: warning: {error}", file=sys.stderr)
