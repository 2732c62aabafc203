"""The runs of a comparison, cut to the stories that they share. Runs that cannot fairly be compared are refused."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memsys.core.errors import InvalidInputError
from memsys.core.progress import escape_controls
from memsys.harness.results.pairing import pair_stories
from memsys.harness.results.runs import Run, RunOrFolder
from memsys.harness.scoring.measures import LATENCIES, Totals

TEST_COLUMNS = ("change", "low", "high", "p", "p_adjusted", "wins", "ties", "losses")
_CONDITIONS = {"k": "`k`", "max_tokens": "token budget", "distractors": "number of distractors"}


@dataclass(frozen=True)
class ComparedRun:
    label: str
    run: Run
    stories: list[str]
    """Its own names for the shared stories, in an order that is the same for every run."""

    @property
    def totals(self) -> list[Totals]:
        return [self.run.stories[name].totals for name in self.stories]

    @property
    def is_whole(self) -> bool:
        return len(self.stories) == len(self.run.stories)

    @property
    def cost(self) -> dict[str, float]:
        """Without those that would mislead; `cautions` says why."""
        unfair = LATENCIES if self.run.provenance.cached else ()
        return {name: value for name, value in self.run.cost.items() if self.is_whole and name not in unfair}


def line_up(given: Sequence[RunOrFolder]) -> list[ComparedRun]:
    if len(given) < 2:
        raise InvalidInputError(f"compare takes two runs or more, not {len(given)}")
    runs = [Run.load(run) for run in given]
    labels = _labels(runs)
    for field, what in _CONDITIONS.items():
        values = [getattr(run.provenance, field) for run in runs]
        if len(set(values)) > 1:
            each = ", ".join(f"{label} has {value or 'none'}" for label, value in zip(labels, values, strict=True))
            raise InvalidInputError(f"the runs differ in their {what}: {each}. Evaluate them alike to compare them")
    firsts = {id(story): name for name, story in runs[0].stories.items()}
    partners = [{firsts[id(old)]: name for name, (old, _) in pair_stories(runs[0], run)[0].items()} for run in runs]
    shared = [name for name in runs[0].stories if all(name in names for names in partners)]
    compared = [
        ComparedRun(label, run, [names[name] for name in shared])
        for label, run, names in zip(labels, runs, partners, strict=True)
    ]
    if not shared:
        raise InvalidInputError(f"the runs have no story in common, by content: {_cases(compared)}")
    return compared


def cautions(runs: Sequence[ComparedRun], *, has_times: bool) -> Iterator[str]:
    if not all(one.is_whole for one in runs):
        yield (
            f"The runs' cases differ: {_cases(runs)}. Only the {len(runs[0].stories)} stories in common are compared, "
            "and a run with more shows no costs."
        )
    for one in runs:
        if failed := sum(len(one.run.stories[name].errors) for name in one.stories):
            yield f"In {one.label}, {failed} calls failed. They lower its recall, and may hide leaks."
        elif one.run.is_silent:
            yield f"In {one.label}, no memory that should come back did, so its lack of leaks proves nothing."
    if has_times and (cached := [one.label for one in runs if one.run.provenance.cached]):
        yield f"Times are left out for {', '.join(cached)}: cached model outputs shorten them. Evaluate with no cache."


def slices_of(runs: Sequence[ComparedRun], column: str) -> tuple[str, dict[str, list[list[Totals]]]]:
    """The column's own spelling; and for each of its values, each run's counts in the stories that have it."""
    slices, first = defaultdict(list), None
    for one in runs:
        column, counts = one.run.counts_by(column)
        places = {name: place for place, name in enumerate(one.stories)}
        found = {
            (count.value, places[count.case], count.steps): count.totals for count in counts if count.case in places
        }
        first = found if first is None else first
        if found.keys() != first.keys():
            raise InvalidInputError(
                f"the cases of {runs[0].label} and {one.label} differ in {column!r}; evaluate both on the same file"
            )
        stories = defaultdict[str, list[Totals]](list)
        for key in sorted(found):
            stories[key[0]].append(found[key])
        for value, totals in stories.items():
            slices[value].append(totals)
    return column, slices


def one_line(text: str) -> str:
    return escape_controls(" ".join(text.split()))


def _labels(runs: Sequence[Run]) -> list[str]:
    """Numbered where two are the same, or one is the name of a column of another."""
    labels = [one_line(run.label) for run in runs]
    numbered = [f"{label} ({place})" for place, label in enumerate(labels, 1)]
    labels = [label if labels.count(label) == 1 else other for label, other in zip(labels, numbered, strict=True)]
    columns = [*labels, *(f"{label} {column}" for label in labels for column in TEST_COLUMNS)]
    return labels if len(set(columns)) == len(columns) else numbered


def _cases(runs: Sequence[ComparedRun]) -> str:
    return ", ".join(
        one_line(f"{one.label} has {len(one.run.stories)} stories of {made.dataset} ({made.split})")
        for one in runs
        for made in [one.run.provenance]
    )
