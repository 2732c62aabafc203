"""Fill in the report's templates."""

from collections import Counter
from pathlib import Path

import pandas as pd

from memsys.core.files import write_text
from memsys.harness.replay.calls import Played
from memsys.harness.results.report.pages import render
from memsys.harness.results.report.plots import score_plots
from memsys.harness.results.report.timeline import Timeline
from memsys.harness.results.runs import REPORT_FILE, Run

_SLICED = (
    *("precision", "coverage", "abstention", "recall_at_10", "ndcg_at_10", "leak_rate"),
    *("stale_superseded", "conflict_surfaced", "lost", "false_merge", "false_conflict", "false_refusal"),
    *("context_right", "context_forbidden"),
)


def write_run_report(run: Run, played: Played, folder: Path) -> None:
    timelines = [Timeline(story, transcript, run.stories[story.name].failures) for story, transcript in played]
    hits = pd.DataFrame(
        [hit for timeline in timelines for hit in timeline.scored_hits()],
        columns=["rank", "score", "relevant", "share"],
    )
    answerable = run.measures["coverage"].n if "coverage" in run.measures else 0
    threshold = run.provenance.config["recall"]["threshold"] if run.provenance.config else None
    page = render(
        "run.html",
        run=run,
        verdict=None,
        sliced=[name for name in _SLICED if name in run.measures],
        plots=score_plots(hits, answerable, threshold),
        timelines=[timeline for timeline in timelines if timeline.failures],
        kinds=Counter(failure.measure for timeline in timelines for failure in timeline.failures),
    )
    write_text(folder / REPORT_FILE, page)
