"""Run the parts, and save after each, so that one that fails loses no other."""

import gc
import shutil
import time
import traceback
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from pathlib import Path

from benchmarks import machine
from benchmarks.load.measure import measure
from benchmarks.load.report import section
from benchmarks.page import page
from benchmarks.parts import bulk, evaluation, growth, owners, processes, recall
from benchmarks.results import Part, Results, Sizes
from benchmarks.workbench import Workbench
from memsys.core.errors import InvalidInputError

RESULTS_FILE = "results.json"


def _measure_load(bench: Workbench, part: Part) -> None:
    if not bench.database:
        part.notes.append("The load test of two servers was skipped: it needs a PostgreSQL URL, in `DATABASE`")
        return
    measured = measure(bench.scratch(), bench.database, quick=bench.is_quick)
    part.raw, part.section = asdict(measured), section(measured)


PARTS: dict[str, Callable[[Workbench, Part], None]] = {
    "import": bulk.measure,
    "recall": recall.measure,
    "growth": growth.measure,
    "owners": owners.measure,
    "start": processes.measure_start,
    "memory": processes.measure_memory,
    "harness": evaluation.measure_harness,
    "eval": evaluation.measure_eval,
    "load": _measure_load,
}


def run(
    folder: Path, report: Path, sizes: Sizes, only: Collection[str], peers: Sequence[str], database: str | None
) -> bool:
    """Whether every part ran. With `only`, the folder's stores are used again and its other results are kept."""
    saved, stores = folder / RESULTS_FILE, folder.resolve() / "bench-stores"
    results = Results.read(saved) if only and saved.exists() else Results(machine=machine.describe(), sizes=sizes)
    if (results.machine, results.sizes) != (machine.describe(), sizes):
        raise InvalidInputError(f"{saved} is from another machine, thread limit or size; run all parts, or use --out")
    if not only:
        shutil.rmtree(stores, ignore_errors=True)
    for parent in (stores, report.parent):
        parent.mkdir(parents=True, exist_ok=True)
    bench = Workbench(stores, sizes, peers, database)
    chosen = [name for name in PARTS if name in (only or PARTS)]
    for name in chosen:
        print(f"{name} ...", flush=True)
        parts = results.parts | {name: _measured(name, bench)}
        results.parts = {name: parts[name] for name in PARTS if name in parts}
        saved.write_text(results.model_dump_json(), "utf-8")
        report.write_text(page(results), "utf-8")
        print(f"{name}: {parts[name].error or 'done'} after {parts[name].seconds:.0f} s", flush=True)
    return not any(results.parts[name].error for name in chosen)


def _measured(name: str, bench: Workbench) -> Part:
    part, start = Part(commit=machine.commit()), time.monotonic()
    try:
        with bench.temporary_files():
            PARTS[name](bench, part)
    except Exception as error:
        traceback.print_exc()
        part.error = type(error).__name__  # its message may hold a path, or the database's password
    gc.collect()
    part.seconds = time.monotonic() - start
    return part
