"""What only a new process can show: the time to start, what is imported, and the peak memory."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from benchmarks.corpus import NOW, OWNER
from benchmarks.results import Part
from benchmarks.timing import seconds
from benchmarks.workbench import MEMSYS, Workbench
from memsys.core.errors import MemsysError

HEAVY = {
    *("datasets", "fastapi", "hnswlib", "matplotlib", "mlflow", "numpy", "onnxruntime", "optuna", "pandas", "scipy"),
    *("sentence_transformers", "sklearn", "tokenizers", "torch", "transformers", "wordfreq"),
}
_ENCODE = """import sys
from sentence_transformers import SentenceTransformer
SentenceTransformer(sys.argv[1], revision=sys.argv[2], device="cpu").encode(sys.argv[3])"""
_CALLS_PER_ROUND = 10


def run(
    command: Sequence[str | Path],
    *,
    given: str = "",
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, **(variables or {})}
    done = subprocess.run(
        command, input=given, env=environment, cwd=folder, capture_output=True, text=True, check=False
    )
    if check and done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise MemsysError(f"{Path(command[0]).name} {command[1]} ended with status {done.returncode}: {cause}")
    return done


def measure_start(bench: Workbench, part: Part) -> None:
    loaded = heavy_imports([MEMSYS, "--help"]) | heavy_imports([sys.executable, "-c", "import memsys"])
    part.figures["heavy libraries loaded"] = len(loaded)
    part.notes.append(f"Heavy libraries are {', '.join(sorted(HEAVY))}. Loaded: {', '.join(sorted(loaded)) or 'none'}")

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
            part.timings.setdefault(f"new process: {name}", []).append(_milliseconds([*command, query]))


def measure_memory(bench: Workbench, part: Part) -> None:
    sizes = bench.sizes
    calls = _CALLS_PER_ROUND * sizes.rounds
    for config, size in (("fast", sizes.small), ("fast", sizes.large), ("default", sizes.small)):
        queries, texts = list(islice(bench.queries, calls)), list(islice(bench.unseen, calls // 2))
        job = {"store": str(bench.copy_of_store(size)), "config": config, "queries": queries, "texts": texts}
        done = run([sys.executable, "-m", "benchmarks.parts.serving"], given=json.dumps(job))
        part.figures |= {f"{config} at {size:,}: {name}": value for name, value in json.loads(done.stdout).items()}
    part.notes.append(f"Each new process recalls, warms up, then writes {calls // 2} times and recalls {calls} times")


def heavy_imports(command: Sequence[str]) -> set[str]:
    log = run(command, variables={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return HEAVY & set(re.findall(r"\| +(\w+)", log))


def _milliseconds(command: Sequence[str]) -> float:
    """Offline, so that sentence-transformers is not charged for looking for a newer model."""
    return 1000 * seconds(lambda: run(command, variables={"HF_HUB_OFFLINE": "1"}))
