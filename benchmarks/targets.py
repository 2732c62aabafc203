"""The targets, each judged from a run's numbers."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from benchmarks.results import NO_MODEL, OURS, PAGE, PLAIN, RERANKING, Results

PEERS = ("mem0", "langgraph", "holographic", "hindsight", "openviking")
_HOLDS = {"≤": operator.le, "≥": operator.ge, ">": operator.gt}


@dataclass(frozen=True)
class Measured:
    value: float | None
    source: tuple[float | None, ...] = ()
    """The figures behind it, with memsys' own first."""
    unit: str = "ms"
    on_our_runtime: float | None = None
    """The same against a peer whose models run on memsys' runtime."""


@dataclass(frozen=True)
class Target:
    work: str
    sign: Literal["≤", "≥", ">"]
    limit: float
    measured: Measured

    @property
    def verdict(self) -> str:
        value = self.measured.value
        return "not measured" if value is None else "met" if _HOLDS[self.sign](value, self.limit) else "missed"


def targets(results: Results) -> Iterator[Target]:
    for group in (_recall, _growth_of_work, _evaluation_and_serving, _memory, _scale, _import_and_start):
        yield from group(results)


def _recall(results: Results) -> Iterator[Target]:
    sizes, encoding = results.sizes, "default recall / one plain query encoding"
    for work, timing in ((encoding, "default recall"), (f"{encoding}, on short queries", "short queries")):
        yield Target(work, "≤", 2.5, _ratio(results, f"{timing}: memsys", f"{timing}: plain encoding"))
    reranked = _speed_up(results, "default recall", f"{RERANKING} reranking")
    yield Target(f"default recall, times as fast as {RERANKING} with its reranker", "≥", 5, reranked)
    for peer in PEERS:
        work = f"`fast` recall at {sizes.small:,}, times as fast as {peer}"
        measured = _speed_up(results, "fast recall", peer)
        yield Target(work, "≥", 10, measured) if peer == "mem0" else Target(work, ">", 1, measured)
    for size, limit in ((sizes.medium, 1.3), (sizes.large, 2)):
        first = _ratio(results, f"first recall: {size:,}", f"first recall: {sizes.few:,}")
        yield Target(f"first recall of a new process, {size:,} memories / a few", "≤", limit, first)
    cold = _ratio(results, "server: cold recall, ms", "server: recall, ms")
    yield Target("a server's recall for an owner who is not in its cache / one who is", "≤", 2, cold)


def _growth_of_work(results: Results) -> Iterator[Target]:
    sizes, writes = results.sizes, results.times("remember")
    p95, p50 = map(float, np.percentile(writes, (95, 50))) if writes else (None, None)
    yield Target("`remember`, p95 / p50", "≤", 3, _divided(p95, p50))
    writing = _ratio(results, "5,000 characters: write", "5,000 characters: embed")
    yield Target("writing 5,000 characters / embedding them", "≤", 1.2, writing)
    asking = _ratio(results, "a query of 50,000", "a query of 1,000")
    yield Target("a query of 50,000 characters / one of 1,000", "≤", 3, asking)
    many = _ratio(results, "a large k: context", "a large k: recall")
    yield Target("`context` / `recall`, at k = 1,000", "≤", 1.5, many)
    chats = _ratio(results, "extract: 10x the messages, s", "extract: 1x the messages, s", "s")
    yield Target("`extract`, ten times the messages", "≤", 11, chats)
    cases = _ratio(results, "harness: 10x the cases", "harness: 1x the cases")
    yield Target("the harness, ten times the cases", "≤", 11, cases)
    page = _ratio(results, f"{PAGE}: HTTP at {sizes.medium:,}", f"{PAGE}: HTTP at {sizes.small:,}")
    yield Target("a page of the memory list, at ten times the store", "≤", 1.5, page)


def _evaluation_and_serving(results: Results) -> Iterator[Target]:
    trial = _ratio(results, "trials, s", "trials: the system's own time, s", "s")
    yield Target("a trial on an outside system / that system's own time", "≤", 1.5, trial)
    cold = _ratio(results, "make eval: cold, s", "make eval: cold, earlier, s", "s")
    yield Target(f"cold `make eval`, time for each query / at {results.revision}", "≤", 0.5, cold)
    rate = _ratio(results, "server: calls a second", "server: calls a second, earlier", "a second")
    yield Target(f"calls a second through the server on PostgreSQL / at {results.revision}", "≥", 2, rate)
    for name, size in (("1x", "the size of `make eval`"), ("10x", "ten times that")):
        opening = _divided(results.value(f"report: {name}"), 1000).value
        measured = Measured(opening, (results.value(f"report: {name}, MB"),), "MB")
        yield Target(f"seconds to open `report.html`, at {size}", "≤", 1, measured)


def _memory(results: Results) -> Iterator[Target]:
    """The limits are the figures of the released commit."""
    small, large = results.sizes.small, results.sizes.large
    for config, size, limit in (("fast", small, 0.363), ("fast", large, 0.915), ("default", small, 1.07)):
        peak = Measured(results.value(f"{config} at {size:,}: peak GB"))
        yield Target(f"peak GB, {'`fast`' if config == 'fast' else config} at {size:,}", "≤", limit, peak)
    resident = _ratio(results, "server: MB", "server: MB, earlier", "MB")
    yield Target(f"a server's memory after the load test / at {results.revision}", "≤", 1, resident)


def _scale(results: Results) -> Iterator[Target]:
    sizes = results.sizes
    fast = _ratio(results, "fast recall: memsys", "fast recall: plain encoding")
    yield Target(f"`fast` recall at {sizes.small:,} / one plain query encoding", "≤", 1, fast)
    for size, limit in ((sizes.medium, 2), (sizes.large, 3)):
        growth = _ratio(results, f"growth: {size:,}", f"growth: {sizes.small:,}")
        yield Target(f"`fast` recall at {size:,} / at {sizes.small:,}", "≤", limit, growth)
    found = Measured(results.value("top 10 found: worst filter"))
    yield Target(f"exact top 10 found at {sizes.large:,}, worst filter", "≥", 0.98, found)
    for call in ("one owner's recall", "one owner's remember"):
        crowding = _ratio(results, f"{call}: among many", f"{call}: alone")
        yield Target(f"{call} among {sizes.owners:,} owners / alone", "≤", 1.5, crowding)


def _import_and_start(results: Results) -> Iterator[Target]:
    importing = _ratio(results, "import, ms a text", "plain embedding, ms a text")
    yield Target("bulk import / plain embedding", "≤", 1.5, importing)
    # A rate comes from the mean, where a latency comes from the median.
    adds = [float(np.mean(times)) if (times := results.times(f"add: mem0 on {one}")) else None for one in (PLAIN, OURS)]
    yield Target("bulk import, times mem0's rate", "≥", 5, _times_as_fast(results.value("import, ms a text"), *adds))
    for config in ("default", "fast"):
        start = _ratio(results, f"new process: {config}", "new process: plain encoding")
        yield Target(f"`memsys recall` as a new process ({config}) / importing and encoding", "≤", 0.2, start)
    heavy = Measured(results.value("heavy libraries loaded"))
    yield Target("heavy libraries loaded by `--help` and `import memsys`", "≤", 0, heavy)
    minutes = Measured(_divided(results.value("make eval: cold, s"), 60).value)
    yield Target("cold `make eval DATASET=stories`, minutes", "≤", 5.5, minutes)
    again = _ratio(results, "make eval: reweighted, s", "make eval: cold, s", "s")
    yield Target("`make eval` after a change of weights / cold", "≤", 0.2, again)


def _ratio(results: Results, above: str, below: str, unit: str = "ms") -> Measured:
    return replace(_divided(results.value(above), results.value(below)), unit=unit)


def _divided(above: float | None, below: float | None) -> Measured:
    return Measured(above / below if above is not None and below else None, (above, below))


def _speed_up(results: Results, timing: str, peer: str) -> Measured:
    plain, ours = (results.value(f"{timing}: {peer} on {runtime}") for runtime in (PLAIN, OURS))
    modelless = results.value(f"{timing}: {peer} on {NO_MODEL}")
    return _times_as_fast(results.value(f"{timing}: memsys"), plain or modelless, ours)


def _times_as_fast(ours: float | None, theirs: float | None, on_our_runtime: float | None) -> Measured:
    return Measured(_divided(theirs, ours).value, (ours, theirs), on_our_runtime=_divided(on_our_runtime, ours).value)
