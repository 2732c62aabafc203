"""The report's plots, as inline SVG."""

import io
import re
from collections.abc import Callable

import matplotlib
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

GOOD, BAD, QUIET = "#1769aa", "#c2500f", "#a3acb5"
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "memsys", "font.size": 10, "text.parse_math": False}


def score_plots(hits: pd.DataFrame, answerable: int, threshold: float | None, k: int) -> dict[str, Markup]:
    """`hits` has a row per ranked hit: its `rank`, `score`, whether it is `relevant`, and its `share` of coverage."""
    if hits.empty or hits["score"].nunique() < 2 or hits["relevant"].nunique() < 2:
        return {}
    served = hits[hits["rank"] < k]
    plots = {
        "Precision and coverage by threshold": svg(lambda axes: _trade_off(axes, served, answerable, threshold)),
        "Scores of the top ten hits": svg(lambda axes: _distributions(axes, hits, threshold)),
    }
    if hits["score"].between(0, 1).all():
        plots["Calibration"] = svg(lambda axes: _calibration(axes, hits))
    return plots


def _trade_off(axes: Axes, hits: pd.DataFrame, answerable: int, threshold: float | None) -> None:
    served = hits.sort_values("score", ascending=False)
    coverage, precision = served["share"].cumsum() / answerable, served["relevant"].expanding().mean()
    axes.plot(coverage, precision, color=GOOD)
    if threshold is not None and (above := int((served["score"] >= threshold).sum())):
        axes.plot(
            coverage.iloc[above - 1], precision.iloc[above - 1], "o", color=BAD, label=f"threshold {threshold:.2f}"
        )
        axes.legend(frameon=False, loc="lower left")
    axes.set(xlabel="coverage", ylabel="precision", xlim=(0, 1), ylim=(0, 1.03))


def _distributions(axes: Axes, hits: pd.DataFrame, threshold: float | None) -> None:
    bins = np.linspace(hits["score"].min(), hits["score"].max(), 21).tolist()
    for is_relevant, colour, label in ((False, QUIET, "not relevant"), (True, GOOD, "relevant")):
        axes.hist(hits["score"][hits["relevant"] == is_relevant], bins, color=colour, alpha=0.7, label=label, log=True)
    if threshold is not None:
        axes.axvline(threshold, color=BAD, label="threshold")
    axes.legend(frameon=False)
    axes.set(xlabel="score", ylabel="hits")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()


def _calibration(axes: Axes, hits: pd.DataFrame) -> None:
    means = hits.groupby(
        pd.cut(hits["score"], np.linspace(0, 1, 9).tolist(), include_lowest=True), observed=True
    ).mean()
    axes.plot([0, 1], [0, 1], ":", color=QUIET)
    axes.plot(means["score"], means["relevant"], "o-", color=GOOD)
    axes.set(xlabel="mean score", ylabel="share that is relevant", xlim=(0, 1), ylim=(0, 1.03))


def svg(draw: Callable[[Axes], None]) -> Markup:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(4.2, 3.2), layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes)
        buffer = io.StringIO()
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    # Inside HTML, an SVG needs no prologue and no namespaces.
    return Markup(re.sub(r' xmlns(?::\w+)?="[^"]*"', "", buffer.getvalue()[buffer.getvalue().index("<svg") :]))
