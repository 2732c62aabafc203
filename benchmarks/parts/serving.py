"""A new process that serves one store, and prints what it measured as JSON."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.corpus import NOW, OWNER
from benchmarks.machine import peak_gigabytes
from benchmarks.results import Part, Sizes
from memsys.engine.memory import Memory


def serve(
    store: str, config: str, queries: list[str], texts: list[str], growth: dict[str, Any] | None = None
) -> dict[str, Any]:
    """With no texts, it only recalls once. `growth` is measured here, since a large store's graph is slow to build."""
    start = time.perf_counter()
    with Memory.open(store, config) as memory:
        memory.recall(queries[0], OWNER, at=NOW)
        measured: dict[str, Any] = {"first recall": 1000 * (time.perf_counter() - start)}
        if texts:
            memory.warm_up(OWNER)
        for text in texts:
            memory.remember(text, OWNER, at=NOW)
        for query in queries[1:]:
            memory.recall(query, OWNER, at=NOW)
        measured["peak"] = peak_gigabytes()
        if growth:
            # Only now, so that the benchmarks' own data is no part of the peak.
            from benchmarks.parts.growth import measure
            from benchmarks.workbench import Workbench

            measure(memory, Workbench(Path(growth["folder"]), Sizes(**growth["sizes"])), part := Part())
            measured["growth"] = part.model_dump()
    return measured


if __name__ == "__main__":
    print(json.dumps(serve(**json.load(sys.stdin))))
