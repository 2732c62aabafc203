"""Turn a text file's bytes into text. An encoding that had to be detected is announced, and a doubtful one refused."""

import codecs
import re
import sys
from contextlib import suppress
from pathlib import Path

from memsys.core.errors import InvalidInputError

_WESTERN = "cp1252"
_ACCEPTED = {_WESTERN: "Windows-1252", "gb18030": "GB18030", "big5hkscs": "Big5"}
# The others are weighed only so that a file in one of them is refused, not taken for an accepted one.
_CODE_PAGES = (*_ACCEPTED, "cp1250", "cp1251", "mac-roman", "cp932", "cp949")
# Ratios of the detector's scores. Latin code pages score almost alike, and other scripts far apart.
_CLOSE_CALL, _CLEAR_LEAD = 1.25, 2.0
# What Windows-1252 makes of other code pages.
_NOT_WESTERN = re.compile(r"[ƒ†‡ˆ‰Š‹Ž˜š›žŸ¤¦¬¯¸]|\w™\w|[\xa1-\xff]{4}")
# A character's second byte may look like a digit or a sign.
_PHRASE = re.compile(rb"(?:[\x80-\xff][0-9@-~]?|[A-Za-z ])+")
_FIX = 'Save the file as UTF-8 (in Excel, "CSV UTF-8") or as xlsx.'


def read_text(path: Path) -> str:
    raw = path.read_bytes()
    try:
        text = raw.decode(_unicode_form(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        if error.encoding != "utf-8" or raw.startswith(codecs.BOM_UTF8) or _is_partly_utf8(raw):
            raise InvalidInputError(f"{path}, row {line}: damaged, or in a mix of encodings. {_FIX}") from None
        if (reading := _detect(raw)) is None:
            known = " or ".join(_ACCEPTED.values())
            raise InvalidInputError(f"{path}, row {line}: not UTF-8, nor clearly {known}. {_FIX}") from None
        text, name = reading
        print(f"memsys: {path} is not UTF-8, and was read as {name}. Is that wrong? {_FIX}", file=sys.stderr)
    return text.removeprefix("\ufeff").rstrip("\x1a")


def _unicode_form(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in raw[:2]:
        return "utf-16-le" if raw[0] else "utf-16-be"
    return "utf-8"


def _is_partly_utf8(raw: bytes) -> bool:
    """A few short lines of Chinese may be valid UTF-8 by chance."""
    lines = [line for line in raw.splitlines() if not line.isascii()]
    return sum(line.decode(errors="ignore").encode() == line for line in lines) > len(lines) / 20


def _detect(raw: bytes) -> tuple[str, str] | None:
    """The text and the name of its encoding."""
    import chardet

    # Only the phrases that are not ASCII: keys, ids and times would drown a short text.
    telling = b" ".join(phrase for phrase in _PHRASE.findall(raw) if not phrase.isascii())
    guesses = chardet.detect_all(telling, ignore_threshold=True, include_encodings=_CODE_PAGES, compat_names=False)
    scores = {guess["encoding"]: guess["confidence"] for guess in guesses}
    texts: dict[str, str] = {}
    for encoding in filter(scores.__contains__, _CODE_PAGES):
        # Windows' own Big5 comes first: the Hong Kong one maps some punctuation otherwise.
        for codec in ("cp950", encoding) if encoding == "big5hkscs" else (encoding,):
            with suppress(UnicodeDecodeError):
                texts.setdefault(encoding, raw.decode(codec))
    for best in filter(texts.__contains__, _ACCEPTED):
        rival = max((scores[other] for other in texts if texts[other] != texts[best]), default=0)
        is_likely = best == _WESTERN and not _NOT_WESTERN.search(texts[best])
        if scores[best] > (rival / _CLOSE_CALL if is_likely else rival * _CLEAR_LEAD):
            return texts[best], _ACCEPTED[best]
    return None
