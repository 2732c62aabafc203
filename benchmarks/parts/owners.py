"""One owner's recall and remember among many owners, against the same owner alone."""

from dataclasses import replace
from itertools import cycle, islice

from benchmarks.corpus import NOW, OWNER
from benchmarks.results import Part
from benchmarks.timing import TimedCall, clocked
from benchmarks.workbench import Workbench, recalling
from memsys.engine.memory import Memory

_EACH = 10
_ACTIVE_SHARE = 0.2


def measure(bench: Workbench, part: Part) -> None:
    sizes = bench.sizes
    others = [replace(OWNER, user=f"user-{number}") for number in range(sizes.owners - 1)]
    active = others[: int(sizes.owners * _ACTIVE_SHARE)]
    crowded = bench.copy_of(bench.store(sizes.small))
    supply = cycle(bench.contents(sizes.medium))
    bench.add(crowded, {other: list(islice(supply, _EACH)) for other in others})
    lonely = bench.copy_of(bench.store(sizes.small))
    with Memory.open(lonely, "fast") as alone, Memory.open(crowded, "fast") as among:
        for scope in active:
            among.recall_by_keywords("home", scope, at=NOW)
        memories = {"alone": alone, "among many": among}
        bench.time_in_turns(part, "one owner's recall", [recalling(*pair) for pair in memories.items()], bench.queries)
        bench.time_in_turns(
            part, "one owner's remember", [_remembering(*pair) for pair in memories.items()], bench.unseen
        )
    part.notes.append(f"Each other owner has {_EACH} memories, and {len(active):,} have just used the same process")


def _remembering(name: str, memory: Memory) -> TimedCall:
    return TimedCall(name, clocked(lambda text: memory.remember(text, OWNER, at=NOW)))
