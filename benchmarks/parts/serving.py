"""A new process that serves one store, and prints its times and its peak memory as JSON."""

import json
import sys

from benchmarks.corpus import NOW, OWNER
from benchmarks.machine import peak_gigabytes
from benchmarks.timing import seconds
from memsys.engine.memory import Memory


def serve(store: str, config: str, queries: list[str], texts: list[str]) -> dict[str, float]:
    with Memory.open(store, config) as memory:
        figures = {
            "first recall, s": seconds(lambda: memory.recall(queries[0], OWNER, at=NOW)),
            "then until warm (other models, any graph), s": seconds(lambda: memory.warm_up(OWNER)),
        }
        for text in texts:
            memory.remember(text, OWNER, at=NOW)
        for query in queries[1:]:
            memory.recall(query, OWNER, at=NOW)
    return figures | {"peak GB": peak_gigabytes()}


if __name__ == "__main__":
    print(json.dumps(serve(**json.load(sys.stdin))))
