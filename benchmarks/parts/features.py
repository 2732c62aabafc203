"""Each feature through each interface, at the usual size of a store and at ten times that."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from benchmarks.interfaces import INTERFACES, PERSON
from benchmarks.results import LONG, PAGE, Part
from benchmarks.timing import seconds
from benchmarks.workbench import Workbench
from memsys.engine.memory import Memory

_BATCH = 20
_PROJECTS = 3

Arguments = tuple[object, ...]


def measure(bench: Workbench, part: Part) -> None:
    sizes = bench.sizes.small, bench.sizes.medium
    stores, ids = _stores(bench, sizes)
    plan = _plan(bench, ids)
    for interface, opened in INTERFACES.items():
        # A new process takes so long that one call tells enough, and it has nothing to warm.
        is_process = interface == "command line"
        with ExitStack() as stack:
            calls = {size: stack.enter_context(opened(bench.copy_of(stores[size]))) for size in sizes}
            for features in () if is_process else calls.values():
                features["remember"]("I keep my bicycle in the cellar.")
                features["recall"]("Where is my bicycle?")
            bench.settle(part, interface)
            for row, (feature, given) in plan.items():
                for arguments in given[: 1 if is_process or bench.is_quick else None]:
                    for size in (size for size in sizes if feature in calls[size]):
                        taken = _milliseconds(calls[size][feature], arguments)
                        part.timings.setdefault(f"{row}: {interface} at {size:,}", []).append(taken)
    part.raw = {"rows": list(plan), "interfaces": list(INTERFACES)}


def _stores(bench: Workbench, sizes: tuple[int, int]) -> tuple[dict[int, Path], Iterator[str]]:
    """The larger has the smaller's memories under the same ids. A few are in projects, which can be erased."""
    contents, small = bench.contents(sizes[1]), bench.scratch() / "memory.db"
    bench.add(small, {PERSON: contents[: sizes[0]]})
    with Memory.open(small, "fast") as memory:
        ids = [one.id for one in memory.memories(PERSON) if one.state == "active" and not one.valid_until]
    for number in range(_PROJECTS):
        in_project = (one for one in reversed(contents) if one[0].scope.project)
        batch = islice(in_project, number * _BATCH, (number + 1) * _BATCH)
        bench.add(small, {replace(PERSON, project=f"project-{number}"): batch})
    large = bench.copy_of(small)
    bench.add(large, {PERSON: contents[sizes[0] :]})
    return dict(zip(sizes, (small, large), strict=True)), iter(ids)


def _plan(bench: Workbench, ids: Iterator[str]) -> dict[str, tuple[str, list[Arguments]]]:
    """By row of the table: the feature, and the arguments of each call. Every interface and size gets the same."""
    queries, texts = cycle(bench.corpus.about(bench.sizes.small)), bench.unseen
    passages = bench.corpus.passages(LONG)

    def some(count: int, *supplies: Iterator[object]) -> list[Arguments]:
        return [tuple(map(next, supplies)) for _ in range(count)]

    def files() -> Iterator[Path]:
        while True:
            (path := bench.scratch() / "texts.json").write_text(json.dumps(list(islice(texts, _BATCH))))
            yield path

    plan: dict[str, tuple[str, list[Arguments]]] = {}
    for feature, short in {"recall": queries, "context": queries, "remember": texts, "extract": texts}.items():
        plan[f"{feature}, short"] = feature, some(7, short)
        plan[f"{feature}, long"] = feature, some(1 if feature == "extract" else 2, passages)
    return plan | {
        "correct": ("correct", some(3, ids, texts)),
        "history": ("history", some(3, ids)),
        "forget": ("forget", some(3, ids)),
        PAGE: ("page", some(15)),
        "search the list": ("search", some(3, iter(("work", "my", "the team")))),
        "list all": ("list", some(3)),
        "export": ("export", some(2)),
        f"import {_BATCH} texts": ("import", some(1, files())),
        f"erase a project of {_BATCH}": ("erase", [(f"project-{number}",) for number in range(_PROJECTS)]),
        "backup": ("backup", some(1)),
    }


def _milliseconds(call: Callable[..., object], arguments: Arguments) -> float:
    return 1000 * seconds(lambda: call(*arguments))
