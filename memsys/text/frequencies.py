"""How often each word occurs in a language, from the `wordfreq` package's files.

They are read directly, because importing that package takes a fifth of a command's time.
"""

import gzip
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import msgpack


@cache
def word_frequencies(language: str) -> dict[str, float]:
    """Commonest first. After its header, a file has a list of words for each centibel below a frequency of 1."""
    file = Path(str(distribution("wordfreq").locate_file("wordfreq")), "data", f"small_{language}.msgpack.gz")
    _, *bands = msgpack.unpackb(gzip.decompress(file.read_bytes()))
    table: dict[str, float] = {}
    for centibels, words in enumerate(bands):
        table |= dict.fromkeys(words, 10 ** (-centibels / 100))
    return table
