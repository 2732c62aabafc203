"""What only a new process can show: the time to start, what is imported, and the peak memory."""

import json
import re
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.commands import MEMSYS, Checkout, run
from benchmarks.corpus import NOW, OWNER
from benchmarks.results import Part
from benchmarks.timing import seconds
from benchmarks.workbench import Workbench

HEAVY = {
    *("datasets", "fastapi", "hnswlib", "matplotlib", "mlflow", "numpy", "onnxruntime", "optuna", "pandas", "scipy"),
    *("sentence_transformers", "sklearn", "tokenizers", "torch", "transformers", "wordfreq"),
}
_ENCODE = """import sys
from sentence_transformers import SentenceTransformer
SentenceTransformer(sys.argv[1], revision=sys.argv[2], device="cpu").encode(sys.argv[3])"""
_ENOUGH_MS = 15_000
"""A timing that has taken this long is not repeated."""


def measure_first_recall(bench: Workbench, part: Part) -> None:
    stores = {size: bench.store(size) for size in (bench.sizes.few, bench.sizes.medium, bench.sizes.large)}
    bench.settle(part, "first recall")
    for query in islice(bench.queries, bench.sizes.rounds):
        for size, store in stores.items():
            times = part.timings.setdefault(f"first recall: {size:,}", [])
            if sum(times) < _ENOUGH_MS:
                times.append(_served(store, "fast", [query], [])["first recall"])


def measure_start(bench: Workbench, part: Part) -> None:
    loaded = heavy_imports([MEMSYS, "--help"]) | heavy_imports([sys.executable, "-c", "import memsys"])
    part.figures["heavy libraries loaded"] = len(loaded)
    if loaded:
        part.notes.append(f"The heavy libraries that were loaded: {', '.join(sorted(loaded))}")

    embedder = bench.config.models.embedder
    scope = [f"--org={OWNER.org}", f"--user={OWNER.user}", f"--project={OWNER.project}", f"--at={NOW.isoformat()}"]
    recall = [MEMSYS, "recall", f"--store={bench.store(bench.sizes.small)}", *scope]
    commands = {
        "fast": [*recall, "--config=fast", "--"],
        "default": [*recall, "--config=default", "--"],
        "plain encoding": [sys.executable, "-c", _ENCODE, embedder.name, embedder.revision],
    }
    bench.plain.encode("Fetches the model, and brings the libraries into the page cache.")
    bench.settle(part, "new process")
    for query in islice(bench.queries, min(bench.sizes.rounds, 3)):
        for name, command in commands.items():
            if sum(times := part.timings.setdefault(f"new process: {name}", [])) < _ENOUGH_MS:
                times.append(_milliseconds([*command, query]))


def measure_scale(bench: Workbench, part: Part) -> None:
    """Peak memory; and, in the process that has the large store, how recall grows."""
    sizes = bench.sizes
    bench.store(sizes.medium)
    for config, size in (("fast", sizes.small), ("default", sizes.small), ("fast", sizes.large)):
        queries, texts = list(islice(bench.queries, sizes.served)), list(islice(bench.unseen, sizes.served // 2))
        growth = {"folder": str(bench.folder), "sizes": sizes.model_dump()} if size == sizes.large else None
        measured = _served(bench.copy_of(bench.store(size)), config, queries, texts, growth=growth)
        part.figures[f"{config} at {size:,}: peak GB"] = measured["peak"]
    grown = Part.model_validate(measured["growth"])
    part.timings, part.figures, part.notes = grown.timings, part.figures | grown.figures, grown.notes


def _served(store: Path, config: str, queries: list[str], texts: list[str], **more: object) -> Any:
    job = json.dumps({"store": str(store), "config": config, "queries": queries, "texts": texts, **more})
    command = [sys.executable, "-m", "benchmarks.parts.serving"]
    return json.loads(run(command, given=job, variables=Checkout().variables).stdout)


def heavy_imports(command: Sequence[str]) -> set[str]:
    log = run(command, variables={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return HEAVY & set(re.findall(r"\| +(\w+)", log))


def _milliseconds(command: Sequence[str]) -> float:
    """Offline, so that sentence-transformers is not charged for looking for a newer model."""
    return 1000 * seconds(lambda: run(command, variables={"HF_HUB_OFFLINE": "1"}))
