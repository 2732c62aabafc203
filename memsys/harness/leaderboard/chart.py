"""The leaderboard as a picture."""

from pathlib import Path

from matplotlib.figure import Figure

from memsys.harness.leaderboard.page import Board
from memsys.harness.leaderboard.sets import STORIES
from memsys.harness.systems.registry import ENGINE

_PANELS = {
    "LoCoMo\nrecall@10 ↑": ("locomo", "recall_at_10"),
    "FaQuAD\nnDCG@10 ↑": ("faquad", "ndcg_at_10"),
    "Conversations\nright ↑": ("conversations", "context_right"),
    "Stories\nprecision ↑": (STORIES, "precision"),
    "Stories\ncoverage ↑": (STORIES, "coverage"),
    "Stories\nleaked ↓": (STORIES, "leak_rate"),
    "Stories\nstale ↓": (STORIES, "stale_superseded"),
}
_OURS, _PEER, _BASELINE = "#1769aa", "#c2500f", "#a3acb5"


def draw(board: Board, path: Path) -> None:
    figure = Figure(figsize=(13, 1.1 + 0.28 * len(board)), layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharex=True, sharey=True)
    for axes, (title, (dataset, measure)) in zip(panels, _PANELS.items(), strict=True):
        for place, (entry, runs) in enumerate(board.items()):
            if dataset in runs and (one := runs[dataset].measures.get(measure)):
                colour = _PEER if entry.is_peer else _OURS if entry.system == ENGINE else _BASELINE
                axes.barh(place, one.value, color=colour, height=0.7)
                axes.plot([one.low, one.high], [place, place], color="black", linewidth=1)
                axes.text(one.high + 0.03, place, f"{one.value:.2f}", va="center", fontsize=8)
        axes.set_title(title, fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set(xlim=(0, 1.3), xticks=(0, 0.5, 1), ylim=(len(board) - 0.4, -0.6))
    panels[0].set_yticks(range(len(board)), [entry.label(runs) for entry, runs in board.items()])
    figure.savefig(path, dpi=110, metadata={"Software": None})
