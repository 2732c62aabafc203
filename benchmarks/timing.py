"""Time several calls in turns, so that a machine's drift affects them all alike."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from memsys.core.errors import InvalidInputError

# A thread pool spins for a while after its last call, and would slow the next turn.
_PAUSE_SECONDS = 0.05


@dataclass(frozen=True)
class TimedCall:
    name: str
    call: Callable[[str], float]
    """Gives its own milliseconds."""
    per_turn: int = 20
    prepare: Callable[[], object] = lambda: None
    """Before each of its turns."""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def clocked(work: Callable[[str], object]) -> Callable[[str], float]:
    return lambda text: 1000 * seconds(lambda: work(text))


def time_in_turns(calls: Sequence[TimedCall], texts: Iterator[str], rounds: int) -> dict[str, list[float]]:
    """Each call's milliseconds, by name. The first call of a turn only warms up. No text is used twice."""
    generator = random.Random(0)
    shares = _distribute(texts, {one.name: rounds * (one.per_turn + 1) for one in calls}, generator)
    timings: dict[str, list[float]] = {one.name: [] for one in calls}
    for _ in range(rounds):
        for one in generator.sample(calls, len(calls)):
            one.prepare()
            time.sleep(_PAUSE_SECONDS)
            timings[one.name] += [one.call(shares[one.name].pop()) for _ in range(one.per_turn + 1)][1:]
    return timings


def _distribute(texts: Iterator[str], counts: dict[str, int], generator: random.Random) -> dict[str, list[str]]:
    """All get the same mix of lengths, on which a model's time depends."""
    places = sorted(((index + 0.5) / count, name) for name, count in counts.items() for index in range(count))
    drawn = sorted(islice(texts, len(places)), key=lambda text: len(text.encode()))
    if len(drawn) < len(places):
        raise InvalidInputError(f"a timing needs {len(places)} unused texts, and {len(drawn)} are left")
    shares: dict[str, list[str]] = {name: [] for name in counts}
    for (_, name), text in zip(places, drawn, strict=True):
        shares[name].append(text)
    return {name: generator.sample(share, len(share)) for name, share in shares.items()}
