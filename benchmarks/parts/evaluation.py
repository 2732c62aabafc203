"""The time of `make eval DATASET=stories`: cold, after a change of weights, and cold at the earlier commit."""

from pathlib import Path

from benchmarks.commands import MEMSYS, Checkout, run
from benchmarks.parts.harness import cases
from benchmarks.results import Part
from benchmarks.timing import seconds
from benchmarks.workbench import Workbench
from memsys.core.errors import MemsysError
from memsys.engine.config import Config
from memsys.harness.cases.sets.built_in import BUILT_IN
from memsys.harness.results.runs import BASELINES
from memsys.models.download import cache_folder

_STORIES = Path("stories", "dev.jsonl")
_REWEIGHTED = """extends = "{preset}"
[recall.weights.notes]
bm25 = {bm25}
"""


def measure(bench: Workbench, part: Part) -> None:
    preset = "fast" if bench.is_quick else "default"
    dataset = cases(bench.scratch(), bench.sizes.stories) if bench.is_quick else "stories"
    reweighted = bench.scratch() / "reweighted.toml"
    bm25 = Config.load(preset).recall.weights.notes["bm25"] * 1.2
    reweighted.write_text(_REWEIGHTED.format(preset=preset, bm25=bm25))

    def make_eval(checkout: Checkout, configs: dict[str, str | Path]) -> None:
        # A cache of its own has the models, and none of their outputs.
        folder = bench.scratch()
        (folder / "cache").mkdir()
        (folder / "cache" / "models").symlink_to(cache_folder().resolve() / "models")
        (folder / BASELINES).parent.mkdir()
        (folder / BASELINES).symlink_to(checkout.folder / BASELINES)
        own = {"MEMSYS_CACHE_DIR": str(folder / "cache"), "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db"}
        variables = checkout.variables | own

        def taken_by(config: str | Path) -> float:
            command = [MEMSYS, "eval", f"--dataset={dataset}", f"--config={config}", "--workers=auto", "--out=latest"]
            taken = seconds(lambda: run(command, variables=variables, folder=folder))
            gate = [MEMSYS, "gate", "latest"]
            return taken + seconds(lambda: run(gate, variables=variables, folder=folder, check=False))

        bench.settle(part, "make eval")
        part.figures |= {f"make eval: {name}, s": taken_by(config) for name, config in configs.items()}

    run([MEMSYS, "models", "fetch"])
    make_eval(Checkout(), {"cold": preset, "reweighted": reweighted})
    if (bench.earlier.folder / "datasets" / _STORIES).read_bytes() != (BUILT_IN / _STORIES).read_bytes():
        raise MemsysError(f"{bench.revision} has other stories, so its time cannot be compared")
    make_eval(bench.earlier, {"cold, earlier": preset})
