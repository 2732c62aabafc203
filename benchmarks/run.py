"""Run the parts, and save after each, so that one that fails loses no other."""

import gc
import shutil
import time
import traceback
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from benchmarks import machine
from benchmarks.page import page
from benchmarks.parts import bulk, calls, evaluation, features, harness, load, owners, processes, recall
from benchmarks.results import Part, Results, Sizes
from benchmarks.workbench import Workbench
from memsys.core.errors import InvalidInputError

RESULTS_FILE = "results.json"

PARTS: dict[str, Callable[[Workbench, Part], None]] = {
    "import": bulk.measure,
    "recall": recall.measure,
    "calls": calls.measure,
    "first": processes.measure_first_recall,
    "harness": harness.measure,
    "load": load.measure,
    "features": features.measure,
    "eval": evaluation.measure,
    "scale": processes.measure_scale,
    "owners": owners.measure,
    "start": processes.measure_start,
}


def run(
    folder: Path,
    report: Path,
    sizes: Sizes,
    only: Collection[str],
    peers: Sequence[str],
    database: str | None,
    revision: str,
) -> bool:
    """Whether every part ran. With `only`, the folder's stores are used again and its other results are kept."""
    saved, stores = folder / RESULTS_FILE, folder.resolve() / "bench-stores"
    fresh = Results(machine=machine.describe(), sizes=sizes, revision=revision)
    results = Results.read(saved) if only and saved.exists() else fresh
    if results.model_copy(update={"parts": {}}) != fresh:
        raise InvalidInputError(f"{saved} has another machine, thread limit, size or --against; run all, or use --out")
    if not only:
        shutil.rmtree(stores, ignore_errors=True)
    for parent in (stores, report.parent):
        parent.mkdir(parents=True, exist_ok=True)
    bench = Workbench(stores, sizes, peers, database, revision)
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
