"""Recall beside the peers and beside one plain query encoding."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import fmean

from benchmarks.results import RUNTIMES, Part
from benchmarks.rivals import RERANKING, KnownVectors, Rival, running
from benchmarks.timing import Contestant, clocked
from benchmarks.workbench import Workbench, recalling
from memsys.core.errors import MemsysError
from memsys.engine.memory import Memory
from memsys.harness.systems.peers.catalogue import peers


def measure(bench: Workbench, part: Part) -> None:
    sizes = bench.sizes
    known = KnownVectors({record.text: vectors for record, vectors in bench.contents(sizes.medium)})
    with ExitStack() as stack:
        rivals = []
        for name in bench.peers:
            try:
                rivals.append(stack.enter_context(running(peers()[name], bench)))
                part.notes.append(_settings(rivals[-1]))
            except (MemsysError, ConnectionError) as error:
                part.notes.append(f"{name} was not measured: {str(error).splitlines()[0]}")
        for size in (sizes.small, sizes.medium):
            rivals = _filled(rivals, size, known, part, sizes.fill_seconds)
            field = [
                Contestant("one plain query encoding", clocked(bench.plain.encode)),
                recalling("fast", stack.enter_context(Memory.open(bench.store(size), "fast"))),
                *(rival.recalling(runtime) for rival in rivals for runtime in rival.runtimes),
            ]
            if size == sizes.small:
                field.append(recalling("default", stack.enter_context(Memory.open(bench.store(size)))))
                reranking = [rival for rival in rivals if rival.name == RERANKING]
                field += [rival.recalling(runtime, reranks=True) for rival in reranking for runtime in RUNTIMES]
            bench.race(part, f"recall at {size:,}", field)
            for rival in rivals:
                part.figures[f"recall at {size:,}: share of queries with a hit, {rival.name}"] = fmean(rival.answered)
                rival.answered.clear()


def _filled(rivals: Sequence[Rival], size: int, known: KnownVectors, part: Part, budget: int) -> list[Rival]:
    """Those that got there. The others are stopped."""
    with ThreadPoolExecutor(max(len(rivals), 1)) as pool:
        fills = [pool.submit(rival.fill, size, known) for rival in rivals]
    for rival, fill in zip(rivals, fills, strict=True):
        if rival.size < size:
            cause = f"and failed ({fill.exception()})" if fill.exception() else f"in the {budget} s allowed"
            part.notes.append(f"{rival.name} was not measured at {size:,}: it got to {rival.size:,} {cause}")
            rival.stop()
    return [rival for rival in rivals if rival.size == size]


def _settings(rival: Rival) -> str:
    package, version = next(iter(rival.about.versions.items()))
    settings = "; ".join(f"{name}: {value}" for name, value in rival.about.settings.items() if name != "embedder")
    return f"{rival.name} is {package} {version}, with {settings}"
