"""Turn a text file's bytes into text. An encoding other than Unicode is announced, since it is a statistical guess."""

from pathlib import Path

import chardet

from memsys.core.errors import InvalidInputError
from memsys.core.progress import warn

# With every encoding to choose from, chardet misreads short Portuguese files.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_ENCODINGS = (*_UNICODE, "cp1252", "mac-roman", "gb18030", "big5hkscs", "cp1250", "cp1251", "cp932", "cp949")
# Windows saves Big5 as cp950, which maps some punctuation otherwise. No encoding means a binary file to chardet.
_CODECS = {"big5hkscs": "cp950", None: "utf-8"}
_FIX = 'Save the file as UTF-8 (in Excel, "CSV UTF-8") or as xlsx.'


def read_text(path: Path) -> str:
    raw = path.read_bytes()
    found = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    encoding = _CODECS.get(found) or str(found)
    if encoding not in _UNICODE and _is_partly_utf8(raw):
        encoding = "utf-8"
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        row = raw.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"{path}, row {row}: damaged, or in a mix of encodings. {_FIX}") from None
    if encoding not in _UNICODE and not text.isascii():
        warn(f"{path} is not UTF-8, and was read as {encoding}. Is that wrong? {_FIX}")
    return text.rstrip("\x1a")


def _is_partly_utf8(raw: bytes) -> bool:
    """chardet takes UTF-8 with one stray byte for a code page. A few short lines of Chinese may be UTF-8 by chance."""
    lines = [line for line in raw.splitlines() if not line.isascii()]
    return sum(line.decode(errors="ignore").encode() == line for line in lines) > len(lines) / 20
