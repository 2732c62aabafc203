"""Bulk import beside plain embedding and beside mem0. The other parts' stores are built from what it imports."""

import random

from benchmarks.peers import running
from benchmarks.results import RUNTIMES, Part
from benchmarks.timing import seconds
from benchmarks.workbench import Workbench
from memsys.harness.systems.peers.catalogue import peers

_SAMPLE_SHARE = 1 / 6


def measure(bench: Workbench, part: Part) -> None:
    texts = bench.corpus.memories
    count = int(len(texts) * _SAMPLE_SHARE)
    sample = random.Random(0).sample(texts, 2 * count)
    bench.plain.encode(next(bench.unseen))
    bench.settle(part, "import")
    before = seconds(lambda: bench.plain.encode(sample[:count]))
    part.figures["import, ms a text"] = 1000 * bench.import_corpus() / len(texts)
    after = seconds(lambda: bench.plain.encode(sample[count:]))
    part.figures["plain embedding, ms a text"] = 1000 * (before + after) / len(sample)
    if "mem0" in bench.peers:
        with running(peers()["mem0"], bench) as mem0:
            bench.time_in_turns(part, "add", [mem0.remembering(runtime) for runtime in RUNTIMES], bench.unseen)
