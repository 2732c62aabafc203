"""Fill in the report's templates."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from memsys.core.files import write_text
from memsys.harness.replay.calls import Played
from memsys.harness.results.report.pages import render
from memsys.harness.results.report.plots import score_plots
from memsys.harness.results.report.timeline import Timeline
from memsys.harness.results.runs import REPORT_FILE, Run
from memsys.harness.scoring.score import score_story

_SLICED = (
    *("precision", "coverage", "abstention", "recall_at_10", "ndcg_at_10", "leak_rate"),
    *("stale_superseded", "conflict_surfaced", "lost", "false_merge", "false_conflict", "false_refusal"),
    *("context_right", "context_forbidden"),
)


def write_run_report(run: Run, played: Played, folder: Path) -> None:
    timelines = list(_timelines(run, played))
    hits = pd.DataFrame(
        [hit for timeline in timelines for hit in timeline.scored_hits()],
        columns=["rank", "score", "relevant", "share"],
    )
    answerable = run.measures["coverage"].n * run.provenance.repeat if "coverage" in run.measures else 0
    threshold = run.provenance.config["recall"]["threshold"] if run.provenance.config else None
    failed = [timeline for timeline in timelines if timeline.failures]
    page = render(
        "run.html",
        run=run,
        verdict=None,
        sliced=[name for name in _SLICED if name in run.measures],
        plots=score_plots(hits, answerable, threshold, run.provenance.k),
        timelines=failed,
        listed=[(timeline.story.name, list(timeline.listed())) for timeline in failed],
        placements=Counter(how for timeline in timelines for how in timeline.placements()),
        kinds=Counter(failure.measure for timeline in timelines for failure in timeline.failures),
    )
    write_text(folder / REPORT_FILE, page)


def _timelines(run: Run, played: Played) -> Iterator[Timeline]:
    """One for each play, with the failures that no earlier play of its story had."""
    made, shown = run.provenance, set[tuple[str, ...]]()
    for story, transcript in played:
        failures = run.stories[story.name].failures
        if run.stories[story.name].times:
            failures = sorted(score_story(story, transcript, probed=made.probes, raw_chat=made.raw_chat).failures)
        failures = [failure for failure in failures if (story.name, *failure.identity) not in shown]
        shown.update((story.name, *failure.identity) for failure in failures)
        yield Timeline(story, transcript, failures)
