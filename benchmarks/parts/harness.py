"""The harness' own time: as the cases grow, in a study, and the time that its report takes to open."""

import json
import os
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks import outside
from benchmarks.results import Part
from benchmarks.timing import seconds
from benchmarks.workbench import Workbench
from memsys.harness.cases.sets.built_in import read_table
from memsys.harness.evaluate import evaluate
from memsys.harness.results.runs import REPORT_FILE
from memsys.research.tuning.study import tune

_BROWSERS = ("chromium", "chromium-browser", "google-chrome")
_PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def measure(bench: Workbench, part: Part) -> None:
    """In this process, since the time to start one would hide the growth."""
    folder = bench.scratch()

    def milliseconds(name: str, copies: range) -> float:
        path = cases(folder, bench.sizes.stories, copies)
        return 1000 * seconds(lambda: evaluate(path, "recent", split="all", out=folder / name, no_cache=True))

    evaluate(cases(folder, 1), "recent", split="all", out=folder / "warm-up", no_cache=True)
    bench.settle(part, "harness")
    for name, copies in (("1x", range(1, 2)), ("10x", range(2, 12)), ("1x", range(12, 13))):
        part.timings.setdefault(f"harness: {name} the cases", []).append(milliseconds(name, copies))
    _study(bench, part)
    _open_reports({name: folder / name / REPORT_FILE for name in ("1x", "10x")}, bench, part)


def cases(folder: Path, stories: int, copies: range = range(1), split: str = "dev") -> Path:
    """The stories of `make eval`. Each copy's texts differ, so that none is spared work by a cache."""
    rows = read_table("stories", "dev")
    chosen = list(dict.fromkeys(row["case"] for row in rows))[:stories]
    path = folder / "cases.jsonl"
    with path.open("w", encoding="utf-8") as file:
        for copy in copies:
            for row in (row for row in rows if row["case"] in chosen):
                text = {"text": f"{row['text']} ({copy})"} if row.get("text") and copy else {}
                print(json.dumps(row | text | {"case": f"{row['case']}-{copy}", "split": split}), file=file)
    return path


def _study(bench: Workbench, part: Part) -> None:
    """From the system's first call to its last. Its parameter acts on writes, so each trial plays every story."""
    folder, space = bench.scratch(), {"shortest": {"choices": [2, 3, 4]}}
    dataset = cases(folder, bench.sizes.stories // 2 or 1, split="train")
    outside.SPANS.clear()
    tune(dataset, outside.FullText, space=space, trials=3, out=folder / "study", no_prune=True, no_cache=True)
    part.figures["trials, s"] = outside.SPANS[-1][1] - outside.SPANS[0][0]
    part.figures["trials: the system's own time, s"] = sum(end - start for start, end in outside.SPANS)


def _open_reports(reports: dict[str, Path], bench: Workbench, part: Part) -> None:
    part.figures |= {f"report: {name}, MB": path.stat().st_size / 1e6 for name, path in reports.items()}
    if not (program := next(filter(None, map(shutil.which, _BROWSERS)), None)):
        part.notes.append("The report was not opened: that needs Chromium")
        return
    # Chromium keeps a socket in the temporary folder, and the part's own has too long a path for that.
    variables: dict[str, str | float | bool] = {name: value for name, value in os.environ.items() if name != "TMPDIR"}
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, env=variables) as browser:

        def milliseconds(path: Path) -> float:
            with browser.new_page() as page:
                return 1000 * seconds(lambda: (page.goto(path.resolve().as_uri(), timeout=0), page.evaluate(_PAINTED)))

        for name, path in list(reports.items()) * min(bench.sizes.rounds, 3):
            part.timings.setdefault(f"report: {name}", []).append(milliseconds(path))
