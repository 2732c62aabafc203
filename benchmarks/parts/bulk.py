"""Bulk import beside plain embedding and beside mem0. It leaves the large store for the other parts."""

import random

from benchmarks.peers import running
from benchmarks.results import RUNTIMES, Part
from benchmarks.timing import seconds
from benchmarks.workbench import Workbench
from memsys.harness.systems.peers.catalogue import peers

_SAMPLE_SHARE = 0.03


def measure(bench: Workbench, part: Part) -> None:
    size = bench.sizes.large
    count = max(int(size * _SAMPLE_SHARE), 32)
    sample = random.Random(0).sample(bench.memories, 2 * count)
    bench.plain.encode(next(bench.unseen))
    bench.settle(part, "import")
    before = seconds(lambda: bench.plain.encode(sample[:count]))
    part.figures["import, ms a text"] = 1000 * bench.fill(size) / size
    after = seconds(lambda: bench.plain.encode(sample[count:]))
    part.figures["plain embedding, ms a text"] = 1000 * (before + after) / len(sample)
    written = bench.sizes.medium
    part.figures["import of single notes, ms a text"] = 1000 * bench.fill(written) / written
    part.notes.append(
        f"The import is one call with {size:,} texts. Plain embedding takes {len(sample):,} of them at random, half "
        f"before the import and half after. mem0 adds single notes, one a call, as it has no bulk call that embeds in "
        f"batches; it is set against an import of {written:,} such notes"
    )
    if "mem0" in bench.peers:
        with running(peers()["mem0"], bench) as mem0:
            bench.time_in_turns(part, "add", [mem0.remembering(runtime) for runtime in RUNTIMES], writes=True)
