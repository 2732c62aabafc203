"""The results as Markdown. The template has the words and the targets, and this fills in its tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import StrictUndefined, Template

from memsys.core.markdown import markdown_table
from memsys.harness.answers.results import Results
from memsys.harness.leaderboard.entries import DEFAULT
from memsys.harness.leaderboard.page import NOT_RUN, figure, with_interval
from memsys.harness.leaderboard.sets import held_out
from memsys.harness.results.runs import ANSWERS_FILE, Run
from memsys.harness.scoring.measures import HIGHER_IS_BETTER, Change, Estimate, worsening
from memsys.research.tuning.results import STUDY_FILE, Study
from reporting.runs import ANSWERED, RUNS, study_folder

_HEADINGS = {"memsys": "default", "memsys-fast": "`fast`", "memsys-crowded": "among 1,000 distractors"}
Targets = Mapping[str, float | None]


class Page:
    """A target is for a set's first run, which has the default config if any has."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._runs: dict[str, dict[str, Run | None]] = {}
        for name, entries in RUNS.items():
            dataset = held_out(name)
            self._runs[name] = {entry.name: entry.finished(dataset, folder) for entry in entries}

    def render(self) -> str:
        made = {run.provenance.commit for runs in self._runs.values() for run in runs.values() if run}
        source = Path(__file__).with_name("results.md.jinja").read_text("utf-8")
        template: Template = Template(source, undefined=StrictUndefined, keep_trailing_newline=True)
        return template.render(page=self, samples=ANSWERED, commits=sorted({one[:7] for one in made if one}))

    def measures(self, dataset: str, targets: Targets) -> str:
        """A row for each measure, and a column for each run of the set."""
        headings = (_HEADINGS.get(name, f"`{name}`") for name in self._runs[dataset])
        return markdown_table(("measure", "target", *headings), (self._row(dataset, *one) for one in targets.items()))

    def sets(self, targets: Mapping[str, Targets]) -> str:
        """The same for several sets, which are run with the default config and perhaps with `fast`."""
        rows = ([f"`{name}`", *self._row(name, *one)] for name, of_set in targets.items() for one in of_set.items())
        return markdown_table(("set", "measure", "target", "default", "`fast`"), rows)

    def slices(self, dataset: str, column: str, measures: Sequence[str], targets: Targets | None = None) -> str:
        """The default config by each value of a column. A value's target is for the first measure."""
        if not (run := self._runs[dataset][DEFAULT.name]):
            return NOT_RUN
        rows = (
            [
                f"`{value}`",
                *([_verdict(measures[0], targets.get(value), found.get(measures[0]))] if targets else []),
                *(with_interval(found.get(name)) for name in measures),
            ]
            for value, found in run.slices[column].items()
        )
        return markdown_table((column, *(["target"] if targets else []), *(f"`{name}`" for name in measures)), rows)

    def fall(self, dataset: str, measure: str, most: float) -> str:
        """From the set's first run to its second."""
        before, after = self._runs[dataset].values()
        if not (before and after):
            return NOT_RUN
        fall = before.measures[measure].value - after.measures[measure].value
        return f"{figure(fall)} (target ≤ {_short(most)}{', **missed**' if fall > most else ''})"

    def study(self, measures: Sequence[str]) -> str:
        if not (path := study_folder(self._folder) / STUDY_FILE).exists():
            return NOT_RUN
        study = Study.model_validate_json(path.read_bytes())
        rows = [
            (f"`{name}`", figure(change.before), figure(change.after), _change(change))
            for name in measures
            if (change := study.test.get(name))
        ]
        return markdown_table(("measure", "before", "after", "change"), rows) if rows else study.conclusion

    def answers(self, measures: Mapping[str, Sequence[str]]) -> str:
        rows: list[Sequence[object]] = []
        for dataset, names in measures.items():
            if not (path := DEFAULT.folder(dataset, self._folder) / ANSWERS_FILE).exists():
                rows.append((f"`{dataset}`", NOT_RUN))
                continue
            scores = Results.model_validate_json(path.read_bytes()).overall
            for name, change in scores.changes["system - none"].items():
                if name in names:
                    found = [scores.measures[when][name] for when in ("none", "system", "evidence")]
                    values = (figure(one.value) for one in found)
                    rows.append((f"`{dataset}`", f"`{name}`", found[0].n, *values, _change(change)))
        return markdown_table(("set", "measure", "n", "no memory", "memsys", "evidence", "memsys less no memory"), rows)

    def _row(self, dataset: str, measure: str, target: float | None) -> list[str]:
        runs = list(self._runs[dataset].values())
        cells = (with_interval(run.measures.get(measure)) if run else NOT_RUN for run in runs)
        return [f"`{measure}`", _verdict(measure, target, runs[0].measures.get(measure) if runs[0] else None), *cells]


def _verdict(measure: str, target: float | None, found: Estimate | None) -> str:
    if target is None:
        return ""
    is_missed = found is not None and worsening(measure, found.value - target) > 0
    return f"{'≥' if measure in HIGHER_IS_BETTER else '≤'} {_short(target)}{', **missed**' if is_missed else ''}"


def _short(target: float) -> str:
    return f"{target:.2f}".removeprefix("0")


def _change(change: Change) -> str:
    return f"{figure(change.value, '+')} ({figure(change.low, '+')} to {figure(change.high, '+')})"
