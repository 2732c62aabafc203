"""Recall beside the peers and beside one plain query encoding."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import fmean

from benchmarks.peers import RERANKING, KnownVectors, TimedPeer, running
from benchmarks.results import RUNTIMES, Part
from benchmarks.timing import TimedCall, clocked
from benchmarks.workbench import Workbench, recalling
from memsys.core.errors import MemsysError
from memsys.engine.memory import Memory
from memsys.harness.systems.peers.catalogue import peers


def measure(bench: Workbench, part: Part) -> None:
    sizes = bench.sizes
    known = KnownVectors({record.text: vectors for record, vectors in bench.contents(sizes.medium)})
    with ExitStack() as stack:
        started = []
        for name in bench.peers:
            try:
                started.append(stack.enter_context(running(peers()[name], bench)))
                part.notes.append(_settings(started[-1]))
            except (MemsysError, ConnectionError) as error:
                part.notes.append(f"{name} was not measured: {str(error).splitlines()[0]}")
        for size in (sizes.small, sizes.medium):
            started = _filled(started, size, known, part, sizes.fill_seconds)
            calls = [
                TimedCall("one plain query encoding", clocked(bench.plain.encode)),
                recalling("fast", stack.enter_context(Memory.open(bench.store(size), "fast"))),
                *(peer.recalling(runtime) for peer in started for runtime in peer.runtimes),
            ]
            if size == sizes.small:
                calls.append(recalling("default", stack.enter_context(Memory.open(bench.store(size)))))
                reranking = [peer for peer in started if peer.name == RERANKING]
                calls += [peer.recalling(runtime, reranks=True) for peer in reranking for runtime in RUNTIMES]
            bench.time_in_turns(part, f"recall at {size:,}", calls)
            for peer in started:
                part.figures[f"recall at {size:,}: share of queries with a hit, {peer.name}"] = fmean(peer.answered)
                peer.answered.clear()


def _filled(started: Sequence[TimedPeer], size: int, known: KnownVectors, part: Part, budget: int) -> list[TimedPeer]:
    """Those that got there. The others are stopped."""
    with ThreadPoolExecutor(max(len(started), 1)) as pool:
        fills = [pool.submit(peer.fill, size, known) for peer in started]
    for peer, fill in zip(started, fills, strict=True):
        if peer.size < size:
            cause = f"and failed ({fill.exception()})" if fill.exception() else f"in the {budget} s allowed"
            part.notes.append(f"{peer.name} was not measured at {size:,}: it got to {peer.size:,} {cause}")
            peer.stop()
    return [peer for peer in started if peer.size == size]


def _settings(peer: TimedPeer) -> str:
    package, version = next(iter(peer.about.versions.items()))
    settings = "; ".join(f"{name}: {value}" for name, value in peer.about.settings.items() if name != "embedder")
    return f"{peer.name} is {package} {version}, with {settings}"
