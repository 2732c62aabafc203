"""The `memsys_gate` fixture. pytest loads this file in every suite, so the harness is imported only on use."""

from collections.abc import Callable, Mapping
from contextlib import chdir, suppress
from os import PathLike, fspath
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import pytest

from memsys.core.errors import InvalidInputError, MemsysError

if TYPE_CHECKING:
    from memsys.harness.results.runs import Run

System = str | Callable[[Path], object]


@pytest.fixture
def memsys_gate(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Callable[..., "Run"]:
    """Evaluate a memory system, and fail unless the gate passes it: memsys_gate("cases.csv", MyMemory)."""

    def check(
        dataset: str | PathLike[str],
        system: System | None = None,
        *,
        split: str | None = None,
        config: str | PathLike[str] = "default",
        baseline: str | PathLike[str] | None = None,
        margins: Mapping[str, float] | None = None,
        limits: Mapping[str, float] | None = None,
        out: str | PathLike[str] | None = None,
    ) -> "Run":
        from memsys.harness.gate import summary
        from memsys.harness.gate.judging import check_apart, judge_folder
        from memsys.harness.results.runs import REPORT_FILE
        from memsys.harness.scoring.measures import LATENCIES

        before, limits = Path(baseline) if baseline else None, limits or {}
        # From the root, so that pytest finds the same baseline from any subfolder.
        with chdir(pytestconfig.rootpath):
            folder = Path(out or tmp_path_factory.mktemp("memsys")).resolve()
            try:
                check_apart(folder, before)
                cached = limits.keys().isdisjoint(LATENCIES)
                run = _evaluate(fspath(dataset), system, split, fspath(config), folder, cached)
                verdict = judge_folder(folder, before, margins or {}, limits)
            except MemsysError as error:
                raise pytest.fail.Exception(f"Memory gate: CANNOT JUDGE ({error})", pytrace=False) from None
        if verdict.result:
            # pytest's short summary shows only the first line.
            first = f"Memory gate: {verdict.result.label} ({', '.join(check.name for check in verdict.problems)})"
            places = f"Report: {folder / REPORT_FILE}\nRun memsys commands in {pytestconfig.rootpath}"
            pytest.fail(f"{first}\n\n{summary.as_text(verdict)}\n{places}", pytrace=False)
        return run

    return check


def _evaluate(
    name_or_path: str, system: System | None, split: str | None, config: str, folder: Path, cached: bool
) -> "Run":
    from memsys.engine import Config
    from memsys.harness.cases.sets.registry import load_dataset
    from memsys.harness.evaluate import evaluate
    from memsys.harness.results.publish import clear, publish
    from memsys.harness.systems.registry import default_system
    from memsys.models.cache import OutputCache

    clear(folder)
    dataset = load_dataset(name_or_path).select(split)
    name = default_system(dataset) if system is None else _name_of(system)
    evaluation = evaluate(dataset, name, Config.load(config), OutputCache(on_disk=cached))
    publish(evaluation, folder)
    return evaluation.run


def _name_of(system: System) -> str:
    """A run records its system by a name that `memsys eval --system` can load again."""
    if isinstance(system, str):
        return system
    with suppress(AttributeError, ImportError, ValueError):
        name = f"{system.__module__}:{system.__qualname__}"
        if resolve_name(name) == system:
            return name
    raise InvalidInputError("the system must be a name, or a class or function at the top level of a module")
