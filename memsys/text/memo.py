"""Keep recent analyses of short texts, since a claim is analysed again whenever a new one lands near it.

They live only in the process's memory, like the indexes, and are never written anywhere.
"""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

Result = TypeVar("Result")

_MAX_ENTRIES = 8192
_MAX_CHARS = 400


def memoised(analyse: Callable[[str], Result]) -> Callable[[str], Result]:
    """Callers share the result, and must not change it."""
    cached = lru_cache(_MAX_ENTRIES)(analyse)

    @wraps(analyse)
    def lookup(text: str) -> Result:
        return cached(text) if len(text) <= _MAX_CHARS else analyse(text)

    return lookup
