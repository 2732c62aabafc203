"""Why a search found a memory: its signals, summed into the few reasons that the page puts in words."""

from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatch
from functools import lru_cache
from typing import Literal

Reason = Literal[
    "meaning", "need", "words", "names", "reading", "preference", "date", "speaker", "conversation", "age", "trust",
    "secret", "custom",
]  # fmt: skip

_SIGNALS: dict[Reason | None, tuple[str, ...]] = {
    "meaning": ("dense*", "foreign*", "sparse_dense"),
    "need": ("association*",),
    "words": ("bm25*", "overlap", "matched", "missing", "unheard"),
    "names": ("code", "name"),
    "reading": ("rerank*",),
    "preference": ("preference", "yes_or_no"),
    "date": ("date", "dated"),
    "speaker": ("speaker",),
    "conversation": ("*previous_*", "*next_*", "nearby_overlap", "answers", "session_*", "opening"),
    "age": ("recency", "amended"),
    "trust": ("confidence", "trust"),
    "secret": ("redacted",),
    # These set the scale, or repeat the others.
    None: ("bias", "crowd", "sparse", "request", "length", "question", "fusion*"),
}
_NOTICEABLE = 0.25


def reasons(signals: Mapping[str, float]) -> dict[Reason, float]:
    """What each adds to the log-odds, strongest first. A negative one speaks against the memory."""
    sums: defaultdict[Reason, float] = defaultdict(float)
    for name, value in signals.items():
        if reason := reason_of(name):
            sums[reason] += value
    if not any(signals.get(name) for name in ("bm25", "bm25_share", "overlap", "matched")):
        # `unheard` only excuses words that no memory has; it must not read as shared words.
        sums["words"] = min(sums["words"], 0)
    ranked = sorted(sums.items(), key=lambda item: -item[1])
    return {reason: round(value, 2) for reason, value in ranked if abs(value) >= _NOTICEABLE}


@lru_cache(maxsize=256)
def reason_of(signal: str) -> Reason | None:
    matching = (reason for reason, patterns in _SIGNALS.items() if any(fnmatch(signal, one) for one in patterns))
    return next(matching, "custom")
