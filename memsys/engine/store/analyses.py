"""What the indexes derive from a memory's text. It is stored with the text, so that no process derives it again."""

import unicodedata
import zlib
from collections.abc import Sequence
from functools import cache
from hashlib import blake2b
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import memsys.text
from memsys.core.clock import local_date
from memsys.core.records import SECRET_MARK, Record
from memsys.text.bm25 import Hashes, hashed
from memsys.text.dates import periods
from memsys.text.normalise import wording_key
from memsys.text.tokens import LANGUAGES, language, terms

# Days are ordinals; a memory that names no date has its own day as its event. A speaker and a wording are hashes.
TEXT_TRAITS = {
    **dict.fromkeys(("speaker_hash", "wording"), "<i8"),
    **dict.fromkeys(("day", "event_first", "event_last"), "<i4"),
    "language": "i1",
    **dict.fromkeys(("question", "redacted", "dated"), "?"),
}
_HEADER = np.dtype([*TEXT_TRAITS.items(), ("terms", "<i4")])
_TERM = np.dtype("<i8")
# A database may pad an analysis with spaces, so its last byte must be something else.
_END = b"."
_SEAL_BYTES = 4 + len(_END)
_NOTHING = bytes(_HEADER.itemsize)
_LIBRARIES = ("opencc", "pystemmer", "regex", "wordfreq")


class Analyses(NamedTuple):
    traits: NDArray[Any]
    """For each memory, `TEXT_TRAITS` and its number of `terms`."""
    terms: Hashes
    """Of one memory after another."""


def analyse(record: Record) -> bytes:
    """A header, the hashes of the terms, and a checksum."""
    day, hashes = local_date(record.created, record.utc_offset), hashed(terms(record.text))
    events = periods(record.normalised, day)
    first, last = events[0] if events else (day, day)
    traits = {
        "speaker_hash": _hash(record.speaker) if record.speaker else 0,
        "wording": _hash(wording_key(record)),
        "day": day.toordinal(),
        "event_first": first.toordinal(),
        "event_last": last.toordinal(),
        "language": LANGUAGES.index(language(record.text)),
        "question": record.normalised.endswith("?"),
        "redacted": SECRET_MARK in record.text,
        "dated": bool(events),
    }
    header = np.array((*map(traits.__getitem__, TEXT_TRAITS), len(hashes)), _HEADER)
    body = header.tobytes() + hashes.astype(_TERM).tobytes()
    return body + _seal(body)


def unpack(stored: Sequence[bytes | None]) -> Analyses:
    """One that is missing, damaged or made by other rules has 0 for its day, and no terms."""
    headers, hashes, size = bytearray(), bytearray(), _HEADER.itemsize
    for padded in stored:
        analysis = padded.rstrip(b" ") if isinstance(padded, bytes) else b""
        body = analysis[:-_SEAL_BYTES]
        if not analysis.endswith(_seal(body)):
            body = _NOTHING
        headers += body[:size]
        hashes += body[size:]
    return Analyses(np.frombuffer(headers, _HEADER), np.frombuffer(hashes, _TERM))


def _seal(body: bytes) -> bytes:
    return zlib.crc32(body, _rules()).to_bytes(4) + _END


@cache
def _rules() -> int:
    """A checksum of the code and the data that an analysis depends on, so that no change to them can be overlooked."""
    rules = sorted(file for file in Path(memsys.text.__file__).parent.iterdir() if file.suffix in (".py", ".toml"))
    sources = [file.read_text("utf-8") for file in (Path(__file__), *rules)]
    return zlib.crc32("".join([*sources, *map(version, _LIBRARIES), unicodedata.unidata_version]).encode())


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)
