"""The time of `make eval DATASET=stories`, cold and again, and how the harness' own time grows with the cases."""

import json
from pathlib import Path

from benchmarks.parts.processes import run
from benchmarks.results import Part
from benchmarks.timing import seconds
from benchmarks.workbench import MEMSYS, Workbench
from memsys.engine.config import Config
from memsys.harness.cases.sets.built_in import read_table
from memsys.harness.evaluate import evaluate
from memsys.harness.results.runs import BASELINES
from memsys.models.download import cache_folder

_REWEIGHTED = """extends = "{preset}"
[recall.weights.notes]
bm25 = {bm25}
"""


def measure_eval(bench: Workbench, part: Part) -> None:
    folder, preset = bench.scratch(), "fast" if bench.is_quick else "default"
    dataset = _cases(folder, bench.sizes.stories, copies=1) if bench.is_quick else "stories"
    # A cache of its own has the models, and none of their outputs.
    (folder / "cache").mkdir()
    (folder / "cache" / "models").symlink_to(cache_folder().resolve() / "models")
    (folder / BASELINES).parent.mkdir()
    (folder / BASELINES).symlink_to(BASELINES.resolve())
    variables = {"MEMSYS_CACHE_DIR": str(folder / "cache"), "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db"}
    bm25 = Config.load(preset).recall.weights.notes["bm25"] * 1.2
    (folder / "reweighted.toml").write_text(_REWEIGHTED.format(preset=preset, bm25=bm25))

    def make_eval(config: str) -> None:
        choices = [f"--dataset={dataset}", f"--config={config}", "--workers=auto", "--out=latest"]
        run([MEMSYS, "eval", *choices], variables=variables, folder=folder)
        status = run([MEMSYS, "gate", "latest"], variables=variables, folder=folder, check=False).returncode
        part.notes.append(f"With {config}, the gate's exit status was {status}")

    bench.settle(part, "make eval")
    part.figures["make eval, cold, s"] = seconds(lambda: make_eval(preset))
    part.figures["make eval, after a change of weights, s"] = seconds(lambda: make_eval("reweighted.toml"))


def measure_harness(bench: Workbench, part: Part) -> None:
    """In this process, since the time to start one would hide the growth."""
    folder, stories = bench.scratch(), bench.sizes.stories

    def milliseconds(cases: Path) -> float:
        def work() -> None:
            evaluate(cases, "recent", split="all", config=bench.config, out=bench.scratch(), no_cache=True)

        return 1000 * seconds(work)

    once, tenfold = _cases(folder, stories, copies=1), _cases(folder, stories, copies=10)
    milliseconds(once)
    for name, cases in [("1x", once), ("10x", tenfold), ("1x", once)] * 2:
        part.timings.setdefault(f"harness: {name} the cases", []).append(milliseconds(cases))
    part.notes.append(f"It reads, replays, scores and reports {stories} and {10 * stories} stories, on `recent`")


def _cases(folder: Path, stories: int, copies: int) -> Path:
    """Train stories. Each copy's texts differ, so that none is spared work by a cache."""
    rows = read_table("stories", "train")
    chosen = list(dict.fromkeys(row["case"] for row in rows))[:stories]
    path = folder / f"cases-{copies}.jsonl"
    with path.open("w", encoding="utf-8") as file:
        for copy in range(copies):
            for row in (row for row in rows if row["case"] in chosen):
                text = {"text": f"{row['text']} ({copies}.{copy})"} if row.get("text") else {}
                print(json.dumps(row | text | {"case": f"{row['case']}-{copy}"}), file=file)
    return path
