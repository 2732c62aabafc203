"""Fill in the report's templates."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from memsys.harness.evaluate import Evaluation
from memsys.harness.results.report.pages import TEMPLATES, write_report
from memsys.harness.results.report.plots import score_plots, study_plots
from memsys.harness.results.report.timeline import Timeline
from memsys.research.tuning.choice import RULE

if TYPE_CHECKING:
    from memsys.research.tuning.study import Outcome

_SLICED = (
    *("precision", "coverage", "abstention", "recall_at_10", "ndcg_at_10", "leak_rate"),
    *("stale_superseded", "conflict_surfaced", "lost"),
)


def write_run_report(evaluation: Evaluation, folder: Path) -> None:
    run = evaluation.run
    timelines = [
        Timeline(story, transcript, run.stories[story.name].failures) for story, transcript in evaluation.played
    ]
    hits = pd.DataFrame(
        [hit for timeline in timelines for hit in timeline.scored_hits()],
        columns=["rank", "score", "relevant", "share"],
    )
    answerable = run.measures["coverage"].n if "coverage" in run.measures else 0
    threshold = run.provenance.config["recall"]["threshold"] if run.provenance.config else None
    _render(
        "run.html",
        folder,
        run=run,
        verdict=None,
        sliced=[name for name in _SLICED if name in run.measures],
        plots=score_plots(hits, answerable, threshold),
        timelines=[timeline for timeline in timelines if timeline.failures],
        kinds=Counter(failure.measure for timeline in timelines for failure in timeline.failures),
    )


def write_study_report(outcome: "Outcome", folder: Path) -> None:
    plots = study_plots(outcome.trials, outcome.start, outcome.chosen, outcome.importances)
    _render("study.html", folder, outcome=outcome, plots=plots, rule=RULE)


def _render(template: str, folder: Path, **values: Any) -> None:
    write_report(TEMPLATES.get_template(template).render(values), folder)
