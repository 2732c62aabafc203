"""Tables and notices for the terminal, which never gets a character that it would obey."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, cast

from memsys.core.files import replacing

if TYPE_CHECKING:
    from memsys.harness.systems.contract import About

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_BAR_MOVE = re.compile(r"(?:\r|(?:\x1b\[A)+\Z)?")


class _Escaping:
    """A stream that writes control characters as escapes. Only a progress bar may go back to redraw itself."""

    def __init__(self, stream: TextIO, *, has_bars: bool) -> None:
        self._stream, self._has_bars = stream, has_bars

    def write(self, text: str) -> int:
        start = move.end() if self._has_bars and (move := _BAR_MOVE.match(text)) else 0
        self._stream.write(text[:start] + _escaped(text[start:]))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def escaping_output() -> Iterator[None]:
    """For all that a command prints, so that no message, log line or traceback needs to remember it."""
    os.environ.setdefault("NO_COLOR", "1")  # a library's colours would show as escapes
    out, err = (cast(TextIO, _Escaping(stream, has_bars=stream is sys.stderr)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield


def _escaped(text: str) -> str:
    """In JSON's notation, so that printed JSON still reads as the same value."""
    return _CONTROL.sub(lambda char: char[0] if char[0] in "\n\t" else f"\\u{ord(char[0]):04x}", text)


def print_or_save(json_text: str, file: Path | None) -> None:
    """In UTF-8, whatever the terminal's encoding."""
    if file is None:
        sys.stdout.buffer.write(_escaped(json_text).encode())
    else:
        with replacing(file) as partial:
            partial.write_bytes(json_text.encode())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def printable(value: object) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return _CONTROL.sub(lambda char: ascii(char[0])[1:-1], str(value))


def print_json(value: object) -> None:
    is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    print(json.dumps(value, ensure_ascii=not is_unicode, indent=1, default=str))


def say(value: object, words: str, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        print(words)


def print_error(message: str) -> None:
    print(f"memsys: {message}", file=sys.stderr)


def print_about(about: "About | None") -> None:
    if about:
        versions = [f"{name} {version}" for name, version in about.versions.items()]
        for title, items in (("versions", versions), ("lacks", about.lacks)):
            if items:
                print(f"{title}: {printable(', '.join(items))}")
