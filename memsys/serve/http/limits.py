"""How much a caller may send, and how often."""

import time
from collections import OrderedDict
from collections.abc import Callable

MAX_BODY_BYTES = 1_048_576
BODY_SECONDS = 30
FAILED_LOGINS_PER_MINUTE = 20
EVALUATION_RATE_FACTOR = 50
"""A replay sends its calls back to back."""


class RateLimit:
    """A bucket for each key, which holds a minute's calls and refills evenly. For one thread."""

    def __init__(self, per_minute: int, max_keys: int = 10_000, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_minute, self._max_keys, self._clock = per_minute, max_keys, clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._buckets)

    def take(self, key: str) -> float:
        """Count a call. Gives 0 if it may go ahead, else the seconds until one may."""
        moment, per_second = self._clock(), self.per_minute / 60
        left, last = self._buckets.pop(key, (self.per_minute, moment))
        left = min(self.per_minute, left + (moment - last) * per_second)
        self._buckets[key] = (left - 1 if left >= 1 else left, moment)
        if len(self._buckets) > self._max_keys:
            self._buckets.popitem(last=False)
        return max(0.0, (1 - left) / per_second)
