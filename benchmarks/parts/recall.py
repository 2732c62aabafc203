"""Recall beside the peers and beside one plain query encoding."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from statistics import fmean

from benchmarks.peers import KnownVectors, TimedPeer, running
from benchmarks.results import RERANKING, RUNTIMES, SHORT_BYTES, Part
from benchmarks.timing import TimedCall, clocked
from benchmarks.workbench import Workbench, recalling
from memsys.core.errors import MemsysError
from memsys.engine.memory import Memory
from memsys.harness.systems.peers.catalogue import peers


def measure(bench: Workbench, part: Part) -> None:
    store, related = bench.store(bench.sizes.small), bench.corpus.about(bench.sizes.small)
    plain = TimedCall("plain encoding", clocked(bench.plain.encode), 16)
    with ExitStack() as stack:
        started = []
        for name in bench.peers:
            try:
                started.append(stack.enter_context(running(peers()[name], bench)))
            except (MemsysError, ConnectionError) as error:
                part.notes.append(f"{name} was not measured: {str(error).splitlines()[0]}")
        started = _filled(started, bench, part)
        fast = recalling("memsys", stack.enter_context(Memory.open(store, "fast")))
        others = [peer.recalling(runtime) for peer in started for runtime in peer.runtimes]
        bench.time_in_turns(part, "fast recall", [plain, fast, *others], bench.queries)
        part.figures |= {f"share of queries with a hit, {peer.name}": fmean(peer.answered) for peer in started}
        if started:
            part.notes.append(f"The peers are {', '.join(map(_described, started))}")

        default = recalling("memsys", stack.enter_context(Memory.open(store)), 20)
        others = [peer.recalling(one, reranks=True) for peer in started if peer.name == RERANKING for one in RUNTIMES]
        bench.time_in_turns(part, "default recall", [plain, default, *others], cycle(related))
        short = [query for query in related if len(query.encode()) <= SHORT_BYTES]
        bench.time_in_turns(part, "short queries", [plain, default], cycle(short))


def _filled(started: Sequence[TimedPeer], bench: Workbench, part: Part) -> list[TimedPeer]:
    """Those that got there. The others are stopped."""
    vectors = {record.text: vectors for record, vectors in bench.contents(bench.sizes.small)}
    with ThreadPoolExecutor(max(len(started), 1)) as pool:
        fills = [pool.submit(peer.fill, list(vectors), KnownVectors(vectors)) for peer in started]
    for peer, fill in zip(started, fills, strict=True):
        if peer.size < len(vectors):
            cause = f"and failed ({fill.exception()})" if fill.exception() else "in the time allowed"
            part.notes.append(f"{peer.name} was not measured: it took {peer.size:,} memories {cause}")
            peer.stop()
    return [peer for peer in started if peer.size == len(vectors)]


def _described(peer: TimedPeer) -> str:
    package, version = next(iter(peer.about.versions.items()))
    answered = "" if all(peer.answered) else f" (which finds nothing for {1 - fmean(peer.answered):.0%} of queries)"
    return f"{package} {version}{answered}"
