"""Recall as one owner grows, and how much of the exact top 10 the graph finds."""

from datetime import timedelta
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.corpus import DAYS, NOW, OWNER, Stored
from benchmarks.results import Part
from benchmarks.workbench import Workbench, recalling
from memsys.core.records import Mask, Vectors
from memsys.engine.index.owner import OwnerIndex
from memsys.engine.memory import Memory
from memsys.models.inference import Models

_TOP = 10
_QUERIES_PER_ROUND = 40
_TIE = 1e-6


def measure(large: Memory, bench: Workbench, part: Part) -> None:
    sizes = bench.sizes
    with (
        Memory.open(bench.store(sizes.small), "fast") as small,
        Memory.open(bench.store(sizes.medium), "fast") as medium,
    ):
        memories = {sizes.small: small, sizes.medium: medium, sizes.large: large}
        calls = [recalling(f"{size:,}", memory, 30) for size, memory in memories.items()]
        bench.time_in_turns(part, "growth", calls, bench.queries)
    contents = bench.read(Path(large.store.name))
    # The very index that was timed: another graph would take long to build.
    with large._reader._indexes.reading(OWNER.owner) as index:
        _against_exact(index, contents, bench, part)


def _against_exact(index: OwnerIndex, contents: list[Stored], bench: Workbench, part: Part) -> None:
    stored = sorted(contents, key=lambda pair: index.row_of[pair[0].id])
    windows = np.concatenate([vectors for _, vectors in stored])
    starts = np.cumsum([0, *(len(vectors) for _, vectors in stored[:-1])])
    texts = list(islice(bench.queries, _QUERIES_PER_ROUND * bench.sizes.rounds))
    filters = _filters(index, windows[starts])
    found: dict[str, list[float]] = {name: [] for name in filters}
    for query in (vectors[0] for vectors in Models(bench.config.models).embed(texts)):
        cosines = np.maximum.reduceat(windows @ query, starts)
        for name, allowed in filters.items():
            exact = np.sort(cosines[allowed])[-_TOP:]
            rows = np.unique(index.vectors.nearest(query, allowed, _TOP))
            found[name].append(np.count_nonzero(allowed[rows] & (cosines[rows] >= exact[0] - _TIE)) / len(exact))
    shares = {name: float(np.mean(values)) for name, values in found.items()}
    part.figures |= {f"top 10 found: {name}, {filters[name].sum():,} memories": shares[name] for name in filters}
    part.figures["top 10 found: worst filter"] = min(shares.values())
    part.notes.append(
        f"The top 10 is that of {len(texts)} queries, under {len(filters)} filters of scope, type and time"
    )


def _filters(index: OwnerIndex, vectors: Vectors) -> dict[str, Mask]:
    everything = index.visible(OWNER.project, NOW)
    # A project about one topic is the hard case: for most queries, all the nearest vectors are filtered out.
    closeness = vectors @ vectors[0]
    return {
        "no filter": everything,
        "outside the project": index.visible(None, NOW),
        "a project on a broad topic": everything & (closeness >= np.quantile(closeness, 0.7)),
        "a project on a narrow topic": everything & (closeness >= np.quantile(closeness, 0.98)),
        "preferences": index.visible(OWNER.project, NOW, ["preference"]),
        "decisions": index.visible(OWNER.project, NOW, ["decision"]),
        "as it was lately": index.visible(OWNER.project, NOW - timedelta(DAYS * 0.25)),
        "as it was early on": index.visible(OWNER.project, NOW - timedelta(DAYS * 0.9)),
    }
