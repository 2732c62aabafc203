"""What long work tells the person who waits for it, on standard error."""

import re
import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def progress(items: Iterable[Item], task: str, unit: str = "story", total: int | None = None) -> Iterable[Item]:
    """A bar on a terminal, and a line now and then in a log."""
    interval = 0.2 if sys.stderr.isatty() else 20
    return tqdm(items, task, total, unit=unit, delay=2, mininterval=interval, maxinterval=60)


def warn(message: str) -> None:
    print("memsys:", escape_controls(" ".join(message.splitlines())), file=sys.stderr)


def escape_controls(text: str) -> str:
    """Escapes what a terminal would obey or XML would refuse. Tabs and line breaks stay."""
    return _CONTROL.sub(lambda char: ascii(char[0])[1:-1], text)
