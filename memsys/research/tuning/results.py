"""A finished study, as `study.json`, as a report and in MLflow."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from matplotlib.axes import Axes
from pydantic import BaseModel

from memsys.core.files import write_text
from memsys.harness.results.report.pages import render
from memsys.harness.results.report.plots import BAD, GOOD, QUIET, svg
from memsys.harness.results.runs import REPORT_FILE
from memsys.harness.results.tracking import tracking
from memsys.harness.scoring.measures import Change
from memsys.harness.systems.registry import ENGINE
from memsys.research.tuning.choice import RULE

STUDY_FORMAT = 1
STUDY_FILE, BEST_FILE = "study.json", "best.toml"
_IMPORTANCES_SHOWN = 10

TrialState = Literal["complete", "pruned", "failed"]


class Trial(BaseModel):
    number: int
    parameters: dict[str, Any]
    measures: dict[str, float]
    """Of a pruned trial, on the stories that it played."""
    feasible: bool
    on_front: bool
    state: TrialState = "complete"
    error: str | None = None


class Study(BaseModel):
    format: int = STUDY_FORMAT
    study: str
    system: str = ENGINE
    params: dict[str, Any] | None = None
    """In a study with a space, the chosen parameters, with their secrets masked."""
    dataset: str
    dataset_hash: str
    seed: int
    conclusion: str
    start: dict[str, float]
    chosen: int | None
    """The number of the trial that `best.toml` holds; None if it holds the starting config."""
    held_out_gain: float | None
    test: dict[str, Change]
    importances: dict[str, float]
    trials: list[Trial]

    @property
    def counted(self) -> str:
        states = Counter(trial.state for trial in self.trials if trial.state != "complete")
        feasible = sum(trial.feasible for trial in self.trials)
        return ", ".join(
            [f"{len(self.trials)} trials, {feasible} feasible", *(f"{n} {state}" for state, n in states.items())]
        )

    def __repr__(self) -> str:
        return f"{self.counted}. {self.conclusion}"

    __str__ = __repr__


def write_study(study: Study, folder: Path) -> None:
    write_text(folder / STUDY_FILE, study.model_dump_json(indent=1))
    plots = {"Trials and their Pareto front": svg(lambda axes: _front(axes, study.trials, study.start, study.chosen))}
    if study.importances:
        plots["Which parameters matter most to F1"] = svg(partial(_importances, importances=study.importances))
    write_text(folder / REPORT_FILE, render("study.html", study=study, plots=plots, rule=RULE))


def log_study(study: Study, folder: Path) -> str:
    """A parent run with the result, and a child run for each trial."""
    gains = {
        f"test_{name}_{field}": getattr(change, field)
        for name, change in study.test.items()
        for field in ("before", "after", "low", "high")
    }
    importances = {f"importance.{name}": value for name, value in study.importances.items()}
    with tracking() as tracker:
        parent = tracker.log(
            f"tune on {study.dataset}" if study.params is None else f"tune {study.system} on {study.dataset}",
            study.model_dump(
                include={"study", "system", "params", "dataset", "dataset_hash", "seed", "chosen", "conclusion"}
            ),
            gains | importances | {"trials": len(study.trials)},
            [folder / name for name in (BEST_FILE, STUDY_FILE, REPORT_FILE)],
        )
        for trial in study.trials:
            metrics = trial.measures | {"feasible": trial.feasible, "on_front": trial.on_front}
            metrics |= {} if trial.state == "complete" else {trial.state: True}
            tracker.log(f"trial {trial.number}", trial.parameters, metrics, parent=parent)
        return parent


def _front(axes: Axes, trials: Sequence[Trial], start: Mapping[str, float], chosen: int | None) -> None:
    def draw(group: Sequence[Mapping[str, float]], style: str, colour: str, label: str, size: int) -> None:
        if points := sorted((measures["coverage"], measures["precision"]) for measures in group):
            axes.plot(*zip(*points, strict=True), style, color=colour, label=label, markersize=size)

    trials = [trial for trial in trials if trial.state == "complete"]
    draw([trial.measures for trial in trials if not trial.feasible], "x", QUIET, "breaks a constraint", 4)
    draw([trial.measures for trial in trials if trial.feasible], "o", QUIET, "feasible", 3)
    draw([trial.measures for trial in trials if trial.on_front], "o-", GOOD, "front", 3)
    draw([start], "s", "black", "start", 6)
    draw([trial.measures for trial in trials if trial.number == chosen], "*", BAD, "chosen", 13)
    axes.legend(frameon=False)
    axes.set(xlabel="coverage", ylabel="precision")


def _importances(axes: Axes, importances: Mapping[str, float]) -> None:
    top = list(importances.items())[:_IMPORTANCES_SHOWN][::-1]
    axes.barh([".".join(name.split(".")[-2:]) for name, _ in top], [value for _, value in top], color=GOOD)
    axes.set(xlabel="importance (random forest)")
