"""The report's plots, as inline SVG."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import matplotlib
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from memsys.harness.replay.calls import ANSWER_K

if TYPE_CHECKING:
    from memsys.research.tuning.study import Trial

_GOOD, _BAD, _QUIET = "#1769aa", "#c2500f", "#a3acb5"
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "memsys", "font.size": 10, "text.parse_math": False}
_IMPORTANCES_SHOWN = 10


def score_plots(hits: pd.DataFrame, answerable: int, threshold: float | None) -> dict[str, Markup]:
    """`hits` has a row per ranked hit: its `rank`, `score`, whether it is `relevant`, and its `share` of coverage."""
    if hits.empty or hits["score"].nunique() < 2 or hits["relevant"].nunique() < 2:
        return {}
    plots = {
        "Precision and coverage by threshold": _svg(lambda axes: _trade_off(axes, hits, answerable, threshold)),
        "Scores of the top ten hits": _svg(lambda axes: _distributions(axes, hits, threshold)),
    }
    if hits["score"].between(0, 1).all():
        plots["Calibration"] = _svg(lambda axes: _calibration(axes, hits))
    return plots


def study_plots(
    trials: Sequence["Trial"], start: Mapping[str, float], chosen: int | None, importances: Mapping[str, float]
) -> dict[str, Markup]:
    plots = {"Trials and their Pareto front": _svg(lambda axes: _front(axes, trials, start, chosen))}
    if importances:
        plots["Which parameters matter most to F1"] = _svg(lambda axes: _importances(axes, importances))
    return plots


def _trade_off(axes: Axes, hits: pd.DataFrame, answerable: int, threshold: float | None) -> None:
    served = hits[hits["rank"] < ANSWER_K].sort_values("score", ascending=False)
    coverage, precision = served["share"].cumsum() / answerable, served["relevant"].expanding().mean()
    axes.plot(coverage, precision, color=_GOOD)
    if threshold is not None and (above := int((served["score"] >= threshold).sum())):
        axes.plot(
            coverage.iloc[above - 1], precision.iloc[above - 1], "o", color=_BAD, label=f"threshold {threshold:.2f}"
        )
        axes.legend(frameon=False, loc="lower left")
    axes.set(xlabel="coverage", ylabel="precision", xlim=(0, 1), ylim=(0, 1.03))


def _distributions(axes: Axes, hits: pd.DataFrame, threshold: float | None) -> None:
    bins = np.linspace(hits["score"].min(), hits["score"].max(), 21).tolist()
    for is_relevant, colour, label in ((False, _QUIET, "not relevant"), (True, _GOOD, "relevant")):
        axes.hist(hits["score"][hits["relevant"] == is_relevant], bins, color=colour, alpha=0.7, label=label, log=True)
    if threshold is not None:
        axes.axvline(threshold, color=_BAD, label="threshold")
    axes.legend(frameon=False)
    axes.set(xlabel="score", ylabel="hits")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()


def _calibration(axes: Axes, hits: pd.DataFrame) -> None:
    means = hits.groupby(
        pd.cut(hits["score"], np.linspace(0, 1, 9).tolist(), include_lowest=True), observed=True
    ).mean()
    axes.plot([0, 1], [0, 1], ":", color=_QUIET)
    axes.plot(means["score"], means["relevant"], "o-", color=_GOOD)
    axes.set(xlabel="mean score", ylabel="share that is relevant", xlim=(0, 1), ylim=(0, 1.03))


def _front(axes: Axes, trials: Sequence["Trial"], start: Mapping[str, float], chosen: int | None) -> None:
    def draw(group: Sequence[Mapping[str, float]], style: str, colour: str, label: str, size: int) -> None:
        if points := sorted((measures["coverage"], measures["precision"]) for measures in group):
            axes.plot(*zip(*points, strict=True), style, color=colour, label=label, markersize=size)

    draw([trial.measures for trial in trials if not trial.feasible], "x", _QUIET, "breaks a constraint", 4)
    draw([trial.measures for trial in trials if trial.feasible], "o", _QUIET, "feasible", 3)
    draw([trial.measures for trial in trials if trial.on_front], "o-", _GOOD, "front", 3)
    draw([start], "s", "black", "start", 6)
    draw([trial.measures for trial in trials if trial.number == chosen], "*", _BAD, "chosen", 13)
    axes.legend(frameon=False)
    axes.set(xlabel="coverage", ylabel="precision")


def _importances(axes: Axes, importances: Mapping[str, float]) -> None:
    top = list(importances.items())[:_IMPORTANCES_SHOWN][::-1]
    axes.barh([".".join(name.split(".")[-2:]) for name, _ in top], [value for _, value in top], color=_GOOD)
    axes.set(xlabel="importance (random forest)")


def _svg(draw: Callable[[Axes], None]) -> Markup:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(4.2, 3.2), layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes)
        buffer = io.StringIO()
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    # Inside HTML, an SVG needs no prologue and no namespaces.
    return Markup(re.sub(r' xmlns(?::\w+)?="[^"]*"', "", buffer.getvalue()[buffer.getvalue().index("<svg") :]))
