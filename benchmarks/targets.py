"""The targets, each judged from a run's numbers."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from benchmarks.peers import RERANKING
from benchmarks.results import NO_MODEL, RUNTIMES, Results

PEERS = ("mem0", "langgraph", "holographic", "hindsight", "openviking")
_HOLDS = {"≤": operator.le, "≥": operator.ge, "<": operator.lt, ">": operator.gt}


@dataclass(frozen=True)
class Target:
    work: str
    sign: Literal["≤", "≥", "<", ">"]
    limit: float
    measured: tuple[float | None, ...]
    """One value; or, against a peer, one for each of `RUNTIMES`."""

    def verdict(self, value: float | None) -> str:
        return "not measured" if value is None else "met" if _HOLDS[self.sign](value, self.limit) else "missed"


def targets(results: Results) -> Iterator[Target]:
    sizes, value = results.sizes, results.value
    small, large = f"{sizes.small:,}", f"{sizes.large:,}"

    def ratio(above: str, below: str) -> tuple[float | None]:
        return (_divided(value(above), value(below)),)

    def speed_up(peer: str, ours: str) -> tuple[float | None, ...]:
        times = [value(f"{peer} on {runtime}") or value(f"{peer} on {NO_MODEL}") for runtime in RUNTIMES]
        return tuple(_divided(theirs, value(ours)) for theirs in times)

    for size in (sizes.small, sizes.medium):
        timing = f"recall at {size:,}"
        for peer in PEERS:
            work, measured = (
                f"`fast` {timing}, times as fast as {peer}",
                speed_up(f"{timing}: {peer}", f"{timing}: fast"),
            )
            yield Target(work, "≥", 3, measured) if peer == "mem0" else Target(work, ">", 1, measured)
    timing = f"recall at {small}"
    encoding = f"{timing}: one plain query encoding"
    yield Target(f"`fast` {timing} / one plain query encoding", "≤", 1, ratio(f"{timing}: fast", encoding))
    for size, limit in ((sizes.medium, 2), (sizes.large, 3)):
        growth = ratio(f"fast recall: {size:,}", f"fast recall: {small}")
        yield Target(f"`fast` recall at {size:,} / at {small}", "≤", limit, growth)
    yield Target(f"exact top 10 found at {large}, worst filter", "≥", 0.98, (value("top 10 found: worst filter"),))
    for call in ("one owner's recall", "one owner's remember"):
        crowding = ratio(f"{call}: among many", f"{call}: alone")
        yield Target(f"{call} among {sizes.owners:,} owners / alone", "≤", 1.5, crowding)
    yield Target(f"default {timing} / one plain query encoding", "≤", 8, ratio(f"{timing}: default", encoding))
    reranked = speed_up(f"{timing}: {RERANKING} reranking", f"{timing}: default")
    yield Target(f"default {timing}, times as fast as {RERANKING} with its reranker", "≥", 5, reranked)

    yield Target("bulk import / plain embedding", "≤", 1.5, ratio("import, ms a text", "plain embedding, ms a text"))
    imported = value("import of single notes, ms a text")
    rates = tuple(_divided(_mean(results, f"add: mem0 on {runtime}"), imported) for runtime in RUNTIMES)
    yield Target("bulk import, times mem0's rate", "≥", 5, rates)

    for config in ("default", "fast"):
        start = ratio(f"new process: {config}", "new process: plain encoding")
        yield Target(f"`memsys recall` as a new process ({config}) / importing and encoding", "≤", 0.2, start)
    yield Target("heavy libraries loaded by `--help` and `import memsys`", "≤", 0, (value("heavy libraries loaded"),))
    cold, again = "make eval, cold, s", "make eval, after a change of weights, s"
    yield Target(
        "`make eval` cold, minutes (about 5, read as 10% over at most)", "≤", 5.5, (_divided(value(cold), 60),)
    )
    yield Target("`make eval` after a change of weights / cold", "≤", 0.2, ratio(again, cold))
    yield Target(f"peak GB, `fast` at {large}", "<", 1, (value(f"fast at {large}: peak GB"),))
    yield Target(f"peak GB, default at {small}", "<", 2.5, (value(f"default at {small}: peak GB"),))
    yield Target("harness time, 10x the cases / 1x", "≤", 11, ratio("harness: 10x the cases", "harness: 1x the cases"))


def _divided(above: float | None, below: float | None) -> float | None:
    return above / below if above is not None and below else None


def _mean(results: Results, name: str) -> float | None:
    """A rate comes from the mean, where a latency comes from the median."""
    times = [ms for part in results.parts.values() for ms in part.timings.get(name, ())]
    return float(np.mean(times)) if times else None
