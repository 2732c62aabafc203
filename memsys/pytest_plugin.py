"""The `memsys_gate` fixture. pytest loads this file in every suite, so the harness is imported only on use."""

from collections.abc import Callable, Mapping
from contextlib import chdir
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from memsys.core.errors import MemsysError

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
        repeat: int = 1,
    ) -> "Run":
        from memsys.harness.evaluate import evaluate
        from memsys.harness.gate.gate import check_apart, gate
        from memsys.harness.results.runs import REPORT_FILE
        from memsys.harness.scoring.measures import LATENCIES

        is_timed = any(name in LATENCIES for name in limits or ())
        # From the root, so that pytest finds the same baseline from any subfolder.
        with chdir(pytestconfig.rootpath):
            folder = Path(out or tmp_path_factory.mktemp("memsys")).resolve()
            try:
                check_apart(folder, baseline or None)
                run = evaluate(
                    dataset, system, split=split, config=config, out=folder, repeat=repeat, no_cache=is_timed
                )
                verdict = gate(run, baseline or None, margins=margins, limits=limits)
            except MemsysError as error:
                raise pytest.fail.Exception(f"Memory gate: CANNOT JUDGE ({error})", pytrace=False) from None
        if not verdict.passed:
            # pytest's short summary shows only the first line.
            first = f"Memory gate: {verdict.result.label} ({', '.join(check.name for check in verdict.problems)})"
            places = f"Report: {folder / REPORT_FILE}\nRun memsys commands in {pytestconfig.rootpath}"
            pytest.fail(f"{first}\n\n{verdict}\n{places}", pytrace=False)
        return run

    return check
