"""Quality against leaks, staleness and cost, with a point for each run."""

import io
import textwrap
from collections.abc import Sequence
from itertools import cycle

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D

from memsys.harness.results.comparison.model import Cell, Comparison, NothingToPlotError
from memsys.harness.scoring.measures import HIGHER_IS_BETTER, estimates

Figures = dict[str, Cell]
"""A run's, by measure."""

_QUALITY = ("coverage", "precision", "context_right")
_PRICES = ("leak_rate", "stale_rate", "context_tokens", "recall_ms_p50")
_MOST_ROWS = 3
# Seven markers and ten colours, so that seventy runs all differ.
_MARKERS = "os^DvPX"
# Matplotlib's own font has no Chinese.
_CHINESE = ("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "PingFang SC", "Heiti TC", "Microsoft YaHei")


def as_picture(comparison: Comparison, format: str) -> bytes:
    fonts = ["DejaVu Sans", *sorted(set(_CHINESE) & set(get_font_names()))]
    with matplotlib.rc_context({"font.family": fonts, "font.size": 10, "text.parse_math": False, "pdf.fonttype": 42}):
        picture = io.BytesIO()
        draw(comparison).savefig(picture, format=format, dpi=150, bbox_inches="tight")
    return picture.getvalue()


def draw(comparison: Comparison) -> Figure:
    """Over all the shared stories, whatever the slices."""
    runs: list[Figures] = [
        {name: Cell(found.value, found) for name, found in estimates(one.totals, one.run.provenance.seed).items()}
        | {name: Cell(value) for name, value in one.cost.items()}
        for one in comparison.runs
    ]
    present = {name for run in runs for name in run}
    chosen = [name for name in comparison.chosen if name in HIGHER_IS_BETTER]
    rows = [name for name in chosen or _QUALITY if name in present][:_MOST_ROWS]
    columns = [name for name in _PRICES if name in present]
    if not rows or not columns:
        raise NothingToPlotError(f"no plot: these runs have none of {', '.join(_PRICES if rows else _QUALITY)}")
    figure = Figure(figsize=(0.6 + 2.6 * len(columns), 0.6 + 2.4 * len(rows)), layout="constrained")
    panels = figure.subplots(len(rows), len(columns), sharex="col", sharey="row", squeeze=False)
    marks = [
        Line2D([], [], color=f"C{place % 10}", marker=marker, linestyle="")
        for place, marker in zip(range(len(runs)), cycle(_MARKERS))
    ]
    for quality, line in zip(rows, panels, strict=True):
        for price, axes in zip(columns, line, strict=True):
            _panel(axes, runs, marks, price, quality)
    labels = [
        textwrap.fill(label, 40) + (" (no times)" if "recall_ms_p50" in present - run.keys() else "")
        for label, run in zip(comparison.labels, runs, strict=True)
    ]
    # Outside the figure, which is saved with all that was drawn, so that no number of runs squeezes the panels.
    figure.legend(marks, labels, loc="upper left", bbox_to_anchor=(1, 0.95), frameon=False)
    figure.suptitle(textwrap.fill(f"{comparison.subject}; bars are 95% intervals", 32 * len(columns)), fontsize=10)
    return figure


def _panel(axes: Axes, runs: Sequence[Figures], marks: Sequence[Line2D], price: str, quality: str) -> None:
    for run, mark in zip(runs, marks, strict=True):
        if price in run and quality in run:
            x, y, colour = run[price], run[quality], mark.get_color()
            axes.errorbar(x.value, y.value, _bar(y), _bar(x), fmt="none", ecolor=colour, elinewidth=1, alpha=0.5)
            axes.plot(x.value, y.value, marker=mark.get_marker(), color=colour, markersize=7, alpha=0.85)
    axes.update_datalim([(0, 0)], updatey=False)
    axes.margins(0.08)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    axes.set(xlabel=f"{price} (lower is better)", ylabel=f"{quality} (higher is better)")
    axes.label_outer()


def _bar(cell: Cell) -> list[list[float]] | None:
    return [[cell.value - cell.estimate.low], [cell.estimate.high - cell.value]] if cell.estimate else None
